"""Halts whose commit fails."""

import pytest

from contracts.controls import Target
from contracts.problems import Problem
from gateway.core.breakers import set_state
from tests.harness import buy
from tests.runtime.rig import rigged, wait


async def refusal(rig, state, **options):
    def command(tx):
        return set_state(tx, Target("all"), state, "ada", "a drill", **options)

    with pytest.raises(Problem) as problem:
        await rig.node.engine.run(command, urgent=True, or_halt=command)
    return problem.value.code, problem.value.members


@pytest.mark.parametrize("fault", ["commit that fails", "commit that fails and lands"])
def test_it_is_stored_once_and_cancels_although_nobody_asks_again(fault):
    @rigged()
    async def scenario(rig):
        (resting,) = await rig.place(buy("GLD", quantity=1, limit_price=150))
        rig.faults.add(fault)
        for _ in range(2):
            assert await refusal(rig, "halted") == ("store_unavailable", {"in_force": "this_node"})
        stored = len(rig.events("StateSet"))
        assert await refusal(rig, "reducing", may_loosen=False) == ("forbidden", {})
        rig.faults.clear()
        await wait(3)
        assert (len(rig.events("StateSet")), rig.venue.ticket(resting).is_open) == (stored or 1, False)

    scenario()


@rigged()
async def test_a_resume_is_not_held_and_a_stop_stores_what_is(rig):
    rig.faults.add("commit that fails")
    await refusal(rig, "halted")
    assert await refusal(rig, "active") == ("store_unavailable", {})
    rig.faults.clear()
    await rig.node.engine.stop()
    assert [it["control"]["state"] for it in rig.events("StateSet")] == ["halted"]
