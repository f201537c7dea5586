"""More protective sells at once than the writer's urgent queue has places for."""

from contextlib import ExitStack

from benchmarks.crash import Case, Crash
from tests.executors.alpaca import Alpaca


def test_a_crash_across_accounts_loses_no_report():
    with ExitStack() as stack:
        crash = Crash(Case("", 320, each=32, broker=Alpaca), 320, stack)
        crash.arm()
        crash.measure()
        crash.check()
        # An order whose report was dropped would have been looked up.
        assert not any("by_client_order_id" in call.path for venue in crash.venues for call in venue.calls)
