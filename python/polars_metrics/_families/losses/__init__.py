"""Metrics that are made of means over the rows: regression, and losses of probabilities."""
