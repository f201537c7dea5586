"""Long searches for faults, which `make fuzz` runs. docs/testing.md says what they check."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
