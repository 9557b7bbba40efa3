"""Running steps over records, from Python."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Events, Floats
from wagonwatch.core.features.compile import compile_specs
from wagonwatch.core.features.kernel import SCORE, STEP, EventArrays, Program, Results, apply_and_read
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.record import Rows


def make_steps(slots: ArrayLike, events: ArrayLike, now: ArrayLike, scored: ArrayLike = True) -> Rows:
    steps = np.zeros(np.size(slots), STEP)
    steps["slot"] = slots
    steps["event"] = events
    steps["now"] = now
    steps["scored"] = scored
    return steps


@dataclass
class Inputs:
    """A row for each score, and a column for each feature. Unchecked inputs are only `reported`."""

    scores: Rows
    reported: Floats
    effective: Floats
    doubts: NDArray[np.uint8]
    # `effective`, or `reported` if unchecked, followed by the members of the features over several readings.
    with_members: Floats
    # `effective`, were each lone reading that is in doubt true. The same array if there is no such reading.
    unconfirmed: Floats


def unchecked_program(fleet: FleetConfig, layout: Layout, layout_spec: Rows) -> Program:
    specs = compile_specs(fleet, layout)
    return Program(layout_spec, specs, specs[:0], np.zeros(0))


def read_inputs(records: Any, fleet: FleetConfig, program: Program, steps: Rows, events: Events) -> Inputs:
    most = int(np.count_nonzero(steps["scored"]))
    checked = len(program.bounded_specs)
    results = Results(
        scores=np.empty(most, SCORE),
        reported=np.empty((most, len(program.specs))),
        effective=np.empty((most, checked)),
        doubts=np.empty((most, checked), np.uint8),
    )
    arrays = EventArrays(events.rows, events.values, events.labels)
    count = apply_and_read(records, program, steps, arrays, results)
    scores = results.scores[:count]
    reported = results.reported[:count]
    effective = results.effective[:count]
    doubts = results.doubts[:count]
    columns = fleet.columns
    with_members = effective if checked else reported
    if not columns.operands:
        return Inputs(scores, reported, effective, doubts, with_members, effective)
    columns.derive(reported)
    if effective.size and doubts.any():
        columns.derive(effective)
        columns.pass_on(doubts)
    elif checked:
        effective[:] = reported

    def features_of(array: Rows) -> Rows:
        return np.ascontiguousarray(array[:, : columns.feature_count])

    effective = features_of(effective)
    return Inputs(scores, features_of(reported), effective, features_of(doubts), with_members, effective)
