"""Two real nodes under load, with a real primary and its synchronous standby. `benchmarks.failover` has the rig."""

import sys

import pytest

from benchmarks.failover import cut_a_node_off_after_a_commit, kill_the_primary, rigged, suffer
from tests.postgres import PASSWORD


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the server's processes in /proc")
def test_a_partition_and_then_a_failover_lose_nothing_and_send_each_order_once(tmp_path):
    with rigged(tmp_path) as rig:
        suffer(rig, cut_a_node_off_after_a_commit, kill_the_primary)
        tally = rig.tally()
        assert tally.acknowledged > tally.admitted >= 16
        assert (tally.lost, tally.unsent, tally.doubled, tally.books_agree, tally.verifies) == (0, 0, 0, True, True)
        for node in rig.nodes:
            assert [it["host"] for it in node.logs() if it["event"] == "primary_changed"] == [2]
            assert not [it for it in node.logs() if "exception" in it] and PASSWORD not in str(node.logs())
            assert {node.get(f"/v1/accounts/{name}/state")["state"] for name in rig.brokers} == {"active"}
