"""The gateway's whole state, and the journal events from which it derives. Pure: no clock and no I/O."""
