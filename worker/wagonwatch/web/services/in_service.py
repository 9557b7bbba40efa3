"""Each model's daily risks whose horizon has closed, with what followed them."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.adapters.redis.queries.fleet_view import FleetView
from wagonwatch.adapters.redis.records import WHOLE
from wagonwatch.adapters.redis.registry import Deployment
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import read_label
from wagonwatch.core.events.rows import RENEWING_KINDS
from wagonwatch.core.model.card import CARD
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import DAY, FOREVER, NEVER, parse_time
from wagonwatch.web.errors import UnavailableError
from wagonwatch.web.services.inspection import daily_risks
from wagonwatch.web.services.sample import Sample
from wagonwatch_schemas.events import KINDS

_DAY = np.dtype([("wagon", "i8"), ("day", "i8"), ("risk", "f8"), ("failed", "?"), ("worked", "?")])
_RENEWING = np.array([kind in RENEWING_KINDS for kind in KINDS])
_MODELS = 6


class Term(NamedTuple):
    """The days whose last risk a model gave: from `first_day` up to, but without, `end_day`."""

    model_id: str
    first_day: int
    end_day: int


@dataclass(frozen=True)
class ClosedDays:
    model: RiskModel
    # Rows of `_DAY`.
    days: rec.Rows


class _Wagon(NamedTuple):
    record: rec.Record
    terms: list[Term]
    # Its failures are known up to this time.
    seen_until: int
    retired_at: int


def terms_of(checkpoint: Checkpoint, deployment: Deployment) -> list[Term]:
    """Oldest first. A backfill scores the earlier days again, so its model's term has no start."""
    ends = [*checkpoint.replaced_models, (checkpoint.model_id, FOREVER // DAY)]
    first_day = NEVER // DAY
    # An earlier release did not note its changes of model, but a wall clock showed their real time.
    if deployment.clock == "wall" and len(deployment.history) > len(ends):
        change = deployment.history[-len(ends)]
        if change.at > checkpoint.built_at:
            first_day = change.at // DAY
    terms = []
    for model_id, end_day in ends:
        terms.append(Term(model_id, first_day, end_day))
        first_day = end_day
    return terms


async def closed_days(sample: Sample) -> list[ClosedDays]:
    """The live model's come first, and then those of the last models before it."""
    live = sample.live
    terms = []
    for store in live.fleet.stores:
        checkpoint = await store.read_checkpoint()
        terms.append(terms_of(checkpoint, live.fleet.deployment) if checkpoint else [])
    newest_first = sorted((term for own in terms for term in own), key=lambda term: -term.end_day)
    model_ids = dict.fromkeys([live.runtime.model.model_id, *(term.model_id for term in newest_first)])
    models = [live.runtime.model]
    registry = live.connections.registry
    try:
        for model_id in list(model_ids)[1:_MODELS]:
            if await registry.client.hexists(registry.keys.model(model_id), CARD):
                models.append(await registry.load_model(model_id))
        retired = await _sample_retired(live.fleet, sample.about.wagons / max(sample.about.fleet, 1))
    except UserError as error:
        raise UnavailableError(str(error)) from None
    return await live.connections.score(_judge, sample, retired, terms, models)


async def _sample_retired(fleet: FleetView, share: float) -> WagonStates:
    """That share of the retired wagons. Without them, a failure that ends a wagon's life would not count."""
    states = WagonStates(fleet.deployment.layout)
    for store in fleet.stores if share else []:
        fields = await store.client.hlen(store.keys.records)
        picked = await store.client.hrandfield(store.keys.records, math.ceil(share * fields))
        names = [name.decode() for name in picked or []]
        wagon_ids = [name.removeprefix(WHOLE) for name in names if name.startswith(WHOLE)]
        if wagon_ids:
            risks = await store.client.zmscore(store.keys.ranking, wagon_ids)
            unscored = [wagon_id for wagon_id, risk in zip(wagon_ids, risks, strict=True) if risk is None]
            await store.load_records(states, unscored)
    return states


def _judge(
    sample: Sample, retired: WagonStates, terms: list[list[Term]], models: list[RiskModel]
) -> list[ClosedDays]:
    fleet = sample.live.fleet
    wagons = []
    for slot in sample.slots:
        record = sample.states[slot]
        own_terms = terms[fleet.store_of(sample.states.wagon_ids[slot]).number]
        wagons.append(_Wagon(record, own_terms, int(rec.read_head(record)["clock"]), FOREVER))
    now = max((wagon.seen_until for wagon in wagons), default=NEVER)
    for slot, wagon_id in enumerate(retired.wagon_ids):
        record = retired[slot]
        cell = rec.read_rows(record, rec.CELLS, rec.CELL)[rec.RETIRED_CELL]
        if cell["value"] == 1:
            retired_at = rec.read_head(record)["clock"] if cell["time"] == NEVER else cell["time"]
            wagons.append(_Wagon(record, terms[fleet.store_of(wagon_id).number], now, int(retired_at)))

    # A retired wagon keeps its last risks for ever, so its days count only while the others' are kept too.
    kept_days = min(sample.runtime.scoring.trail_days, int(fleet.deployment.layout.maintenance_days))
    oldest_day = now // DAY - kept_days
    parts: defaultdict[str, list[rec.Rows]] = defaultdict(lambda: [np.zeros(0, _DAY)])
    for model in models:
        # The model has seen what followed any earlier day.
        trained_until = parse_time(model.card.trained_until) if model.card.trained_until else NEVER
        first_day = max(oldest_day, math.ceil(trained_until / DAY))
        for number, wagon in enumerate(wagons):
            parts[model.model_id].append(_wagons_days(model, wagon, number, first_day))
    return [ClosedDays(model, rec.join_rows(parts[model.model_id])) for model in models]


def _wagons_days(model: RiskModel, wagon: _Wagon, number: int, first_day: int) -> rec.Rows:
    """A day's risk is its last, at an hour that is not kept, so its horizon runs from the day's end."""
    label = model.fleet.label
    days, risks = daily_risks(wagon.record)
    starts = (days + 1) * DAY
    horizon = round(label.horizon_days * DAY)
    closed = np.zeros(len(days), bool)
    for term in wagon.terms:
        if term.model_id == model.model_id:
            closed |= (days >= max(term.first_day, first_day)) & (days < term.end_day)
    closed &= (starts + horizon <= wagon.seen_until) & (starts <= wagon.retired_at)
    found = np.zeros(closed.sum(), _DAY)
    starts = starts[closed]
    if not len(found):
        return found
    maintenance = rec.read_rows(wagon.record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)
    maintenance = maintenance[(maintenance["cancelled"] == 0) & (maintenance["time"] >= starts[0])]
    failures = np.array(
        [label.matches(KINDS[w["kind"]], *read_label(w["label"])[:2]) for w in maintenance], bool
    )
    for name, which in (("failed", failures), ("worked", _RENEWING[maintenance["kind"]])):
        times = maintenance["time"][which]
        found[name] = times.searchsorted(starts + horizon) > times.searchsorted(starts)
    found["wagon"] = number
    found["day"] = days[closed]
    found["risk"] = risks[closed]
    # As in training: a wagon that left with no failure did not show what its horizon would have brought.
    judged: rec.Rows = found[found["failed"] | (starts + horizon <= wagon.retired_at)]
    return judged
