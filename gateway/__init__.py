"""The gateway. docs/architecture.md gives the job of each folder, and the order in which they may import."""

from gateway.parsing.contract import check

__all__ = ["check"]
