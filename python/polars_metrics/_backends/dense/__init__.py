"""Counting with NumPy, by a number for each cell, which is faster than a hash table."""
