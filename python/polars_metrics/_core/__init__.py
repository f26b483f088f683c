"""What every layer uses: errors, options, checks, and the groups of a query."""
