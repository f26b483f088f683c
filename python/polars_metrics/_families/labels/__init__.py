"""Metrics of one true and one predicted label in each row."""
