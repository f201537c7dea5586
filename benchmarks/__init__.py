"""Measurements of speed and size. docs/benchmarks.md has their commands and results."""

from contracts.amounts import use_exact_arithmetic

use_exact_arithmetic()
