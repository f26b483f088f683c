"""Whole-frame calls that return a tidy table."""
