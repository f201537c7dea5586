"""The HTTP API, the console's files, and the server's start and stop."""
