"""Confidence intervals and tests. `docs/uncertainty.md` states the methods and their sources."""
