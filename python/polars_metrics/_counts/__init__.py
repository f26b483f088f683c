"""Reductions of rows to the few counts and sums that formulas read."""
