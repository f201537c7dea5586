"""What a team would write or install instead of the gateway. Each is used the way its own documentation shows."""
