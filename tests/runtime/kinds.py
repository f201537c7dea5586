"""Each kind of account that the simulation runs."""

from tests.runtime.coins import Coins
from tests.runtime.margin.histories import Margin, Perpetual
from tests.runtime.margin.model import PaperModel
from tests.runtime.model import Model
from tests.runtime.paper import on_paper
from tests.runtime.simulation import History
from tests.runtime.stop_orders import with_stop_orders

_AT_A_BROKER = {"cash": History, "coins": Coins, "margin": Margin, "perpetual": Perpetual}
KINDS = {
    **_AT_A_BROKER,
    **{f"{name}-stops": with_stop_orders(it) for name, it in _AT_A_BROKER.items()},
    "paper-cash": on_paper(History, Model),
    "paper-margin": on_paper(Margin, PaperModel),
    "paper-perpetual": on_paper(Perpetual, PaperModel, 'funding_interval = "5s"'),
}
