"""The one admission function: a function of the actions, the ledger and the time, and of nothing else."""

from gateway.risk.admit import Admission, admit
from gateway.risk.answers import admit_answer
from gateway.risk.restraints import read_response
from gateway.risk.snapshot import AccountSnapshot

__all__ = ["AccountSnapshot", "Admission", "admit", "admit_answer", "read_response"]
