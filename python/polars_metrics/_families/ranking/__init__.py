"""Metrics of how scores rank the rows, from exact scores or from bins."""
