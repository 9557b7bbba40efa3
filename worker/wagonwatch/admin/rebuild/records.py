"""Building every wagon's record from a history, before anything is written to Redis."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.kafka.client import partition_of
from wagonwatch.adapters.redis.records import pack_whole
from wagonwatch.adapters.redis.registry import Deployment
from wagonwatch.adapters.shares.runs import Runs
from wagonwatch.adapters.shares.timelines import Timelines
from wagonwatch.core.features.snapshots import Timeline
from wagonwatch.core.model.backfill import load_history, recent_days
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.model.trail import trail_days
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import NEVER
from wagonwatch.core.units.runs import UnitEvidence

_RECORDS = pl.Schema({"partition": pl.Int32(), "wagon_id": pl.String(), "record": pl.Binary()})
_ORDER = ("partition", "wagon_id")


class BuiltRecords:
    def __init__(self, timelines: Timelines, model: RiskModel, deployment: Deployment, remember: int) -> None:
        self.last = timelines.last
        # One event that is dated ahead must not take the whole fleet into tomorrow.
        self.as_of = min(self.last, real_time())
        self.categories = timelines.categories
        kept_days = trail_days(model.fleet.label.horizon_days)
        days = (
            recent_days(self.as_of, len(timelines.wagon_ids), kept_days) if self.last != NEVER else range(0)
        )
        shares = timelines.map(partial(_build, model, deployment, remember, days), "Building the records")
        found: list[UnitEvidence] = []

        def tables() -> Iterator[pl.DataFrame]:
            for records, evidence in shares:
                found.append(evidence)
                yield records

        self._runs = Runs(tables(), _ORDER, timelines.runner)
        self.unit_evidence = UnitEvidence.of_shares(found)

    def take(self, partition: int) -> Iterator[pl.DataFrame]:
        """Its `wagon_id` and packed `record`, in pieces. Each partition is taken once, in rising order."""
        return self._runs.take_until(partition)


def _build(
    model: RiskModel, deployment: Deployment, remember: int, days: range, share: Timeline
) -> tuple[pl.DataFrame, UnitEvidence]:
    scoring = Scoring(model, deployment.layout, deployment.memos)
    scoring.layout_spec = deployment.layout.layout_spec(remember, share.patience)
    states = WagonStates(deployment.layout)
    load_history(scoring, states, share.events, days)
    partitions = [partition_of(wagon_id, deployment.partitions) for wagon_id in states.wagon_ids]
    records = pl.DataFrame([partitions, states.wagon_ids, pack_whole(states)], _RECORDS, orient="col")
    return records.sort(_ORDER), states.unit_evidence
