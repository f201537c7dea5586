"""Works on the recorded history: verifies, exports, archives and replays it."""
