"""The registry, and the arithmetic that turns counts into values."""
