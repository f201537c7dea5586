"""Pure functions that turn the ledger and stored decisions into what callers are shown."""
