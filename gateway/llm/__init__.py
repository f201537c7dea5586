"""Calls a language model: single requests, calls within a budget, and the repair loop on top of them."""
