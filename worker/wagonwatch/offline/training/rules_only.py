"""A model for a fleet with no failures to learn from, whose alerts come from its rules."""

import numpy as np

from wagonwatch.adapters.model_folder import BACKGROUND, FLEET, ModelFiles, assemble, seal
from wagonwatch.adapters.shares.timelines import Timelines
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch.core.features.snapshots import Snapshots
from wagonwatch.core.model.card import CARD, Calibration, InputProfile, ModelCard, Thresholds, logit
from wagonwatch.core.model.profile import profile_inputs, scattered
from wagonwatch.core.times import DAY, NEVER, to_iso
from wagonwatch.offline.tables import gather_snapshots
from wagonwatch.offline.training.feeds import profile_feeds
from wagonwatch.offline.training.pipeline import background, card_bytes
from wagonwatch.offline.training.table import known_by
from wagonwatch.offline.units import in_one_unit

# It is no estimate. It lies far under the thresholds, which ignore `[alerts]`, so it raises no alert.
_RISK = 1e-6
_THRESHOLDS = Thresholds(raise_at=0.5, clear_at=0.25, critical_at=0.75)
# Features and feeds are described by this many looks at the fleet, over its last year at most.
_LOOKS = 12
_SPAN = 365 * DAY
# A larger fleet is described by a sample.
_MOST_WAGONS = 50_000


def rules_model(
    fleet: FleetConfig, fleet_text: str, timelines: Timelines, until: int | None = None
) -> ModelFiles:
    timelines = in_one_unit(fleet, known_by(timelines, until))
    timelines = timelines.sample(_MOST_WAGONS / len(timelines.known_wagons))
    rows = _recent_snapshots(fleet, timelines)
    # Only the usual values are kept. A day's ranges and categories would put tomorrow's in doubt.
    inputs = {
        name: InputProfile(missing_share=None, median=profile.median)
        for name, profile in profile_inputs(fleet, rows).items()
        if not fleet.features[name].is_category
    }
    card = ModelCard(
        kind="rules",
        calibration=Calibration(intercept=logit(_RISK)),
        thresholds=_THRESHOLDS,
        threshold_basis="only rules and checks raise alerts",
        fleet_risk=_RISK,
        inputs=inputs,
        feeds=profile_feeds(fleet, timelines, rows),
        units=timelines.units,
        trained_until=to_iso(timelines.last),
    )
    sample = background(assemble("", fleet, card, {}), rows)
    return seal({CARD: card_bytes(card), FLEET: fleet_text.encode(), BACKGROUND: sample})


def _recent_snapshots(fleet: FleetConfig, timelines: Timelines) -> Snapshots:
    if timelines.last == NEVER:
        raise UserError("The data folder holds no dated event. Give at least a day of data.")
    span = min(timelines.last - timelines.first, _SPAN)
    earlier = timelines.last - (span * scattered(_LOOKS - 1)).astype(np.int64)
    times = np.append(earlier, timelines.last)
    rows = gather_snapshots(fleet, timelines, times, fleet.training.active_days, brief=True)
    if not len(rows):
        raise UserError("No wagon of the data folder is in service.")
    return rows
