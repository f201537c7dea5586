"""What callers are shown of the ledger and of stored decisions. Pure."""
