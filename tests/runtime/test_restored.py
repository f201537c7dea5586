"""Books that came from a backup only read from their broker."""

from msgspec.structs import replace

from gateway.core.dispatch import claim
from gateway.core.orders import cancel
from tests.core.exits.test_brokers import PATIENT, bought, exits, quote, sells
from tests.harness import buy
from tests.runtime.rig import rigged, wait


def mark(rig, restored):
    rig.account.broker = replace(rig.account.broker, restored=restored)


@rigged(PATIENT)
async def test_nothing_is_sent_cancelled_or_fired_and_fills_are_still_booked(rig):
    await bought(rig)
    (resting,) = await rig.place(buy("GLD", quantity=2, limit_price=190))
    unsent = (await rig.decide(buy("TLT", quantity=1)))["verdicts"][0]["order"]["id"]
    mark(rig, True)
    assert await rig.run(claim, unsent) is None
    await rig.run(cancel, resting, "on request")
    await quote(rig, 440)
    rig.fill(resting, 1)
    await wait(10)
    assert (len(rig.venue.tickets), rig.venue.ticket(resting).is_open, exits(rig)) == (2, True, [(10, "restored")])
    assert (await rig.order(resting)).filled_quantity == 1

    mark(rig, False)
    await wait(2)
    assert (len(sells(rig)), rig.venue.ticket(resting).is_open) == (1, False)
