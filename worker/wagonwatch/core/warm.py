"""Compiling the kernels, or loading them from their cache, before they are needed."""

import numpy as np

from wagonwatch.core.engine import Desk, Engine
from wagonwatch.core.feeds import feed_census
from wagonwatch.core.ledger import shelf
from wagonwatch.core.ledger.content import seal
from wagonwatch.core.scores import latest_scores


def warm_up(desk: Desk) -> None:
    engine, encoder = Engine(desk), desk.scoring.encoder
    events, slots = encoder.empty(["wagon"], 1), np.zeros(1, np.int64)
    encoder.set_readings(events, slots, ("reading",), np.full((1, 1), np.nan))
    seal(events.rows)
    engine.process(events)
    latest_scores(desk.scoring, engine.ledger, engine.take().scored)
    shelf.fetch(shelf.copy_shelf(engine.ledger.records, slots), 0)
    desk.new_ledger().restore(["wagon"], [bytes(engine.ledger.take_changes(slots)[0][0])])
    feed_census(desk.scoring, engine.ledger, 0)
    many = np.tile(desk.model.coding.typical, (256, 1))
    desk.model.explain(many, desk.model.log_odds(many))
