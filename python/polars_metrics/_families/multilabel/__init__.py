"""Metrics of a list of labels on each side of a row."""
