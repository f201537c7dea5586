"""Without an account, the one full exit that can be recognised is a sell of pct 100."""

from msgspec.structs import replace

from contracts.amounts import HUNDRED
from contracts.decisions import Verdict, decision_of
from contracts.findings import finding
from contracts.loop import Restraint
from gateway.llm.task import Candidate, Checker


def rejecting_repaired_exits(checker: Checker) -> Checker:
    """Rejects such a sell when a repair made it, since without an account there is nobody to ask."""

    def check(response: bytes, restraint: Restraint) -> Candidate:
        candidate = checker.check(response, restraint)
        decision = candidate.decision
        if decision.code or not restraint.repaired:
            return candidate
        verdicts = [_rejected_if_full_exit(it) if it.index in restraint.repaired else it for it in decision.verdicts]
        return replace(candidate, decision=decision_of(verdicts, decision.notes))

    return Checker(check, checker.rules)


def _rejected_if_full_exit(verdict: Verdict) -> Verdict:
    if (verdict.status, verdict.action, verdict.pct) != ("admitted", "sell", HUNDRED):
        return verdict
    why = finding("repaired_full_exit", quantity="of", ticker=verdict.ticker)
    return replace(verdict, status="rejected", code=why.code, disposition=why.disposition, reason=why.message)
