"""Runs commands against the store, with a clock. This is where the pure core meets I/O."""
