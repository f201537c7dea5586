"""Runs stored decisions again, under their own policy or another. Pure, except for `stream` and `serving`."""

from gateway.replay.report import CannotReplay, Change, Progress, Summary
from gateway.replay.walk import Replay

__all__ = ["CannotReplay", "Change", "Progress", "Replay", "Summary"]
