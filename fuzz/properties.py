"""Runs the property tests under Hypothesis's long profile."""

import os
import subprocess
import sys

from fuzz import ROOT


def run(examples: int | None) -> bool:
    """Run the tests marked `hypothesis`. A test that calls a state machine must be marked by hand."""
    settings = {"HYPOTHESIS_PROFILE": "long"} | ({"HYPOTHESIS_EXAMPLES": str(examples)} if examples else {})
    argv = [sys.executable, "-m", "pytest", "-m", "hypothesis", "--durations", "5"]
    return subprocess.run(argv, cwd=ROOT, env=os.environ | settings).returncode == 0
