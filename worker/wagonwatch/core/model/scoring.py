"""A model bound to a layout: from steps over records to risks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from wagonwatch.core.events.batch import Events, Floats
from wagonwatch.core.events.encoder import Encoder
from wagonwatch.core.features.compile import compile_specs
from wagonwatch.core.features.kernel import Program, note_risks
from wagonwatch.core.features.quality import Checks
from wagonwatch.core.features.reader import Inputs, read_inputs
from wagonwatch.core.features.types.sensors import Last
from wagonwatch.core.model.extrapolation import highest_log_odds
from wagonwatch.core.model.risk_model import RiskModel, to_risk
from wagonwatch.core.model.trail import trail_days
from wagonwatch.core.state.layout import REMEMBERED, Layout
from wagonwatch.core.state.record import Rows
from wagonwatch.core.units.changes import UnitChange, Units
from wagonwatch.core.units.conversions import UNITS, conversion


@dataclass
class ScoredBatch:
    """Scores go by the inputs as reported, and alerts by the effective ones. They differ only on bad data."""

    inputs: Inputs
    log_odds: Floats
    effective_log_odds: Floats
    # Were each lone reading true, and with what `extrapolation.py` makes of those outside the training range.
    # The same array as the last if there are none.
    unconfirmed_log_odds: Floats
    # The changes of unit by which the effective inputs were converted.
    units: Units = ()
    # Set if the wagons were scored because this change has just been recognised.
    unit_change: UnitChange | None = None


def _checks(model: RiskModel, layout: Layout, memos: Sequence[str]) -> Checks:
    bounded = model.bounded_specs(layout)
    memo_rows = {name: row for row, name in enumerate(memos)}
    bounded["memo"] = [memo_rows[definition] for definition in model.fleet.definitions]
    counted = set()
    for j in np.argsort(-bounded["span"], kind="stable"):
        feature = model.fleet.columns.all[j]
        if isinstance(feature, Last):
            bounded["streak"][j] = memo_rows[feature.streak_name]
            bounded["keeps_streak"][j] = feature.reading not in counted
            counted.add(feature.reading)
    trusting = bounded.copy()
    trusting["low"] = -np.inf
    trusting["high"] = np.inf
    return Checks(bounded, trusting, model.coding.known)


class Scoring:
    def __init__(
        self,
        model: RiskModel,
        layout: Layout | None = None,
        memos: Sequence[str] = (),
        remembered: int = REMEMBERED,
    ) -> None:
        self.model = model
        self.layout = layout or model.fleet.layout
        self.memos = model.extend_memos(memos)
        self.specs = compile_specs(model.fleet, self.layout)
        self._checks = _checks(model, self.layout, self.memos)
        self.bounded_specs = self._checks.bounded
        # Each engine that shares this object may know of other changes.
        self.checks = lru_cache(maxsize=64)(self._converting_checks)
        self.layout_spec = self.layout.layout_spec(remembered)
        self.encoder = Encoder(model.fleet, self.layout)
        self.trail_days = trail_days(model.fleet.label.horizon_days)
        self.no_events = self.encoder.empty([], 0)

    def _converting_checks(self, units: Units) -> Checks:
        """The checks, with each feed that has changed its unit read in the model's."""
        bounded = self._checks.bounded.copy()
        trusting = self._checks.trusting.copy()
        histories = {history.reading: history for history in units}
        for j, feature in enumerate(self.model.fleet.columns.all):
            if isinstance(feature, Last) and feature.reading in histories:
                history = histories[feature.reading]
                target = history.unit_of_range(bounded["seen_low"][j], bounded["seen_high"][j])
                conversions = [*(conversion(unit, target) for unit in UNITS), (np.nan, np.nan)]
                for specs in (bounded, trusting):
                    specs["unit_changes"][j] = len(history.changes)
                    specs["conversions"][j] = conversions
        return Checks(bounded, trusting, self._checks.known_categories)

    def read(self, records: Any, steps: Rows, events: Events, units: Units = ()) -> Inputs:
        program = Program(self.layout_spec, self.specs, self.checks(units))
        inputs = read_inputs(records, self.model.fleet, program, steps, events)
        if not self.model.fleet.quality.hold_bad_inputs:
            inputs.effective = inputs.unconfirmed = inputs.reported
            inputs.unfamiliar[:] = False
        return inputs

    def score(self, records: Any, steps: Rows, events: Events, units: Units = ()) -> ScoredBatch:
        inputs = self.read(records, steps, events, units)
        log_odds = effective = self.model.log_odds(inputs.reported)
        if inputs.doubts.any():
            doubted = inputs.doubts.any(axis=1)
            effective = log_odds.copy()
            effective[doubted] = self.model.log_odds(inputs.effective[doubted])
        note_risks(records, inputs.scores, to_risk(effective), effective, self.trail_days)
        return ScoredBatch(inputs, log_odds, effective, self._unconfirmed_log_odds(inputs, effective), units)

    def _unconfirmed_log_odds(self, inputs: Inputs, effective_log_odds: Floats) -> Floats:
        if not inputs.unfamiliar.any():
            return effective_log_odds
        rows = inputs.unfamiliar.any(axis=1)
        log_odds = effective_log_odds.copy()
        log_odds[rows] = highest_log_odds(
            self.model, inputs.unconfirmed[rows], inputs.effective[rows], inputs.unfamiliar[rows]
        )
        return log_odds

    def doubts(self, inputs: Inputs, rows: Any) -> Rows:
        """Each input's issue, if it has one, as an index into `ISSUES`."""
        return self.model.coding.doubts(
            np.atleast_2d(inputs.reported[rows]), np.atleast_2d(inputs.doubts[rows])
        )
