"""A model bound to a layout: from steps over records to risks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wagonwatch.core.events.batch import Events, Floats
from wagonwatch.core.events.encoder import Encoder
from wagonwatch.core.features.compile import compile_specs
from wagonwatch.core.features.feature import NO_CELL
from wagonwatch.core.features.kernel import Program, note_risks
from wagonwatch.core.features.quality import IMPLAUSIBLE
from wagonwatch.core.features.reader import Inputs, read_inputs
from wagonwatch.core.model.risk_model import RiskModel, to_risk
from wagonwatch.core.state.layout import REMEMBERED, Layout
from wagonwatch.core.state.record import Rows


@dataclass
class ScoredBatch:
    """Scores go by the inputs as reported, and alerts by the effective ones. They differ only on bad data."""

    inputs: Inputs
    log_odds: Floats
    effective_log_odds: Floats
    # Were each lone reading that is in doubt true. The same array as the last if there is no such reading.
    unconfirmed_log_odds: Floats


def extend_memos(memos: Sequence[str], model: RiskModel) -> list[str]:
    """A record keeps a row of values for each feature, which outlasts a change of model."""
    return list(dict.fromkeys([*memos, *(feature.definition for feature in model.fleet.columns.all)]))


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
        self.memos = extend_memos(memos, model)
        self.specs = compile_specs(model.fleet, self.layout)
        self.bounded_specs = model.bounded_specs(self.layout)
        memo_rows = {definition: row for row, definition in enumerate(self.memos)}
        self.bounded_specs["memo"] = [memo_rows[feature.definition] for feature in model.fleet.columns.all]
        self.layout_spec = self.layout.layout_spec(remembered)
        self.encoder = Encoder(model.fleet, self.layout)
        self.no_events = self.encoder.empty([], 0)

    def read(self, records: Any, steps: Rows, events: Events) -> Inputs:
        program = Program(self.layout_spec, self.specs, self.bounded_specs, self.model.coding.known)
        inputs = read_inputs(records, self.model.fleet, program, steps, events)
        if not self.model.fleet.quality.hold_bad_inputs:
            inputs.effective = inputs.unconfirmed = inputs.reported
        elif inputs.doubts.any():
            lone = (inputs.doubts == IMPLAUSIBLE) & (self.specs["feed"][: inputs.doubts.shape[1]] != NO_CELL)
            if lone.any():
                inputs.unconfirmed = np.where(lone, inputs.reported, inputs.effective)
        return inputs

    def score(self, records: Any, steps: Rows, events: Events) -> ScoredBatch:
        inputs = self.read(records, steps, events)
        log_odds = effective = self.model.log_odds(inputs.reported)
        if inputs.doubts.any():
            doubted = inputs.doubts.any(axis=1)
            effective = log_odds.copy()
            effective[doubted] = self.model.log_odds(inputs.effective[doubted])
        note_risks(records, inputs.scores, to_risk(log_odds), effective)
        unconfirmed = effective
        if inputs.unconfirmed is not inputs.effective:
            doubted = (inputs.doubts == IMPLAUSIBLE).any(axis=1)
            unconfirmed = effective.copy()
            unconfirmed[doubted] = self.model.log_odds(inputs.unconfirmed[doubted])
        return ScoredBatch(inputs, log_odds, effective, unconfirmed)

    def doubts(self, inputs: Inputs, rows: Any) -> Rows:
        """Each input's issue, if it has one, as an index into `ISSUES`."""
        return self.model.coding.doubts(
            np.atleast_2d(inputs.reported[rows]), np.atleast_2d(inputs.doubts[rows])
        )
