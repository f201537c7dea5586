"""What the gateway tells those who watch it: metrics, and a log line for each rejection and each change."""
