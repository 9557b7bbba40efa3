"""Compiling the kernels, or loading them from their cache, before they are needed."""

import numpy as np

from wagonwatch.core.engine import Engine
from wagonwatch.core.events.identity import seal
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.model.feeds import feed_census
from wagonwatch.core.rewind import cut_to_spare_copies
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.score_messages.build import latest_scores
from wagonwatch.core.state import record_list


def warm_up(runtime: ModelRuntime) -> None:
    """Take one invented event through every kernel that the worker calls."""
    engine = Engine(runtime)
    encoder = runtime.scoring.encoder
    events = encoder.empty(["wagon"], 1)
    slots = np.zeros(1, np.int64)
    encoder.set_readings(events, slots, ("reading",), np.full((1, 1), np.nan))
    seal(events.rows)
    engine.process(events)
    engine.unit_watch.warm_up(runtime.scoring)
    latest_scores(runtime.scoring, engine.states, engine.take().scored)
    cut_to_spare_copies(engine.states.records, make_steps(np.zeros(256), 0, 0))
    record_list.fetch(record_list.copy_records(engine.states.records, slots), 0)
    runtime.new_states().restore(["wagon"], [bytes(engine.states.take_changes(slots)[0][0])])
    feed_census(runtime.scoring, engine.states, 0)
    many = np.tile(runtime.model.coding.typical, (256, 1))
    runtime.model.explain(many, runtime.model.log_odds(many))
