"""Release gates: what a verb's result must meet. A gate passes only on evidence."""
