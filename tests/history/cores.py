from gateway.config import parse_config
from gateway.core.journal import decode_entry
from gateway.history.replay import Replay


def replayed(core, policy=None, **options):
    """The changes and the summary. `policy` may be the text of a configuration."""
    replay = Replay(parse_config(policy).policy if isinstance(policy, str) else policy, **options)
    records = {record.seq: record for record in core.records}
    changes = [it for link in core.links for it in replay.step(decode_entry(link.body), records.get(link.seq))]
    return changes, replay.summary(core.ledger.quotes)
