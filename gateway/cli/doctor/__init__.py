"""`ordergate doctor`: what would stop the first real order, found by reading only."""
