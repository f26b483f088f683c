"""The tally: keys, dimensions and measures that merge."""
