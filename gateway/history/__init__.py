"""Checks a store against its journal, and exports its records."""
