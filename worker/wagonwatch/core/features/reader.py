"""Running steps over records, from Python."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Events, Floats
from wagonwatch.core.features.compile import compile_specs
from wagonwatch.core.features.kernel import SCORE, STEP, EventArrays, Program, Results, apply_and_read
from wagonwatch.core.features.quality import Checks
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
    # Whether the feature rests on a reading outside the training range, other than a sensor's fault.
    unfamiliar: NDArray[np.bool_]


def unchecked_program(fleet: FleetConfig, layout: Layout, layout_spec: Rows) -> Program:
    specs = compile_specs(fleet, layout)
    return Program(layout_spec, specs, Checks(specs[:0], specs[:0], np.zeros(0)))


def read_inputs(records: Any, fleet: FleetConfig, program: Program, steps: Rows, events: Events) -> Inputs:
    most = int(np.count_nonzero(steps["scored"]))
    checked = len(program.checks.bounded)
    results = Results(
        scores=np.empty(most, SCORE),
        reported=np.empty((most, len(program.specs))),
        effective=np.empty((most, checked)),
        unconfirmed=np.empty((most, checked)),
        doubts=np.empty((most, checked), np.uint8),
        unfamiliar=np.empty((most, checked), np.bool_),
    )
    arrays = EventArrays(events.rows, events.values, events.labels)
    count = apply_and_read(records, program, steps, arrays, results)
    scores = results.scores[:count]
    reported = results.reported[:count]
    effective = results.effective[:count]
    doubts = results.doubts[:count]
    unfamiliar = results.unfamiliar[:count]
    has_unfamiliar = unfamiliar.any()
    unconfirmed = effective
    if has_unfamiliar:
        if_true = results.unconfirmed[:count]
        is_lone = unfamiliar & (doubts != 0) & (if_true != effective)
        unconfirmed = np.where(is_lone, if_true, effective) if is_lone.any() else effective
    columns = fleet.columns
    with_members = effective if checked else reported
    if not columns.operands:
        return Inputs(scores, reported, effective, doubts, with_members, unconfirmed, unfamiliar)
    columns.derive(reported)
    if effective.size and doubts.any():
        columns.derive(effective)
        columns.pass_on(doubts)
    elif checked:
        effective[:] = reported
    if has_unfamiliar:
        columns.pass_on(unfamiliar)

    def features_of(array: Rows) -> Rows:
        return np.ascontiguousarray(array[:, : columns.feature_count])

    if unconfirmed is effective:
        unconfirmed = effective = features_of(effective)
    else:
        columns.derive(unconfirmed)
        unconfirmed = features_of(unconfirmed)
        effective = features_of(effective)
    reported = features_of(reported)
    doubts = features_of(doubts)
    return Inputs(scores, reported, effective, doubts, with_members, unconfirmed, features_of(unfamiliar))
