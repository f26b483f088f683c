"""Joins inputs, counts and a formula into one aggregating expression."""
