"""Parses plain-language instructions with a fixed grammar: no model, I/O or clock. Start at `message.read`."""
