"""Dtypes, options and checks: what may be counted, and what each value means."""
