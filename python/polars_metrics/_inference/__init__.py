"""Intervals and tests: published methods, on arrays that have an element for each group.

NaN means undefined. Read `estimate` first, and then `conclusions`, which says what method serves
what. The methods themselves are in `intervals`, `tests`, `variances` and `clusters`.
"""
