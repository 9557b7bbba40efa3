"""Running steps over records, from Python."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wagonwatch.core.events.batch import Events, Floats
from wagonwatch.core.features.feature import FEATURE_SPEC
from wagonwatch.core.features.kernel import SCORE, STEP, apply_and_read
from wagonwatch.core.state.record import Rows

_NO_GUARDS, _NO_CATEGORIES = np.zeros(0, FEATURE_SPEC), np.zeros(0)


def make_steps(slots: ArrayLike, events: ArrayLike, now: ArrayLike, scored: ArrayLike = True) -> Rows:
    steps = np.zeros(np.size(slots), STEP)
    steps["slot"], steps["event"], steps["now"], steps["scored"] = slots, events, now, scored
    return steps


@dataclass
class Inputs:
    """A row for each step that was scored. `judged` and `doubts` are empty without guards."""

    scores: Rows
    reported: Floats
    effective: Floats
    doubts: NDArray[np.uint8]


def read_inputs(
    records: Any,
    layout_spec: Rows,
    specs: Rows,
    steps: Rows,
    events: Events,
    bounded_specs: Rows = _NO_GUARDS,
    known: Floats = _NO_CATEGORIES,
) -> Inputs:
    most = int(np.count_nonzero(steps["scored"]))
    scores, reported = np.empty(most, SCORE), np.empty((most, len(specs)))
    effective, doubts = np.empty((most, len(bounded_specs))), np.empty((most, len(bounded_specs)), np.uint8)
    count = apply_and_read(
        records, layout_spec, specs, bounded_specs, known, steps, events.rows, events.values, events.labels,
        scores, reported, effective, doubts,
    )  # fmt: skip
    return Inputs(scores[:count], reported[:count], effective[:count], doubts[:count])
