"""Prometheus metrics, the structured log, and the statistics that the console shows."""
