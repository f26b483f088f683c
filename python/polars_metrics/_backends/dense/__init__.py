"""Counting into NumPy arrays with a slot for each cell, which is faster than a hash table."""
