"""Runs a call of any verb: opens the rows, chooses the metrics, counts, and shapes the result."""
