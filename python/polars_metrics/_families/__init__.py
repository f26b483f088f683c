"""Families of metrics: what each reads, what it counts, and how values follow from the counts."""
