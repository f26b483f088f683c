"""What the tests share: references, generated tables and ways to run an expression."""
