"""What an engine would find of units in a history, worked out before any event is applied.

A replay applies events wagon by wagon, or a share at a time. Only all of them in order show a change.
"""

from typing import NamedTuple

import numpy as np

from wagonwatch.core.events.batch import Events
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.units.judge import Finding, UnitJudge
from wagonwatch.core.units.jumps import stamps_of
from wagonwatch.core.units.runs import UnitEvidence
from wagonwatch.core.units.watch import watched_feeds


class Foreseen(NamedTuple):
    """A finding that is due before the event in its row. Another share's event may have shown it."""

    known: int
    finding: Finding


def foresee(scoring: Scoring, events: Events) -> list[Foreseen]:
    """For a new engine that is given just these events."""
    feeds = watched_feeds(scoring, scoring.model.card.units)
    # Events from Kafka may list a wagon more than once.
    wagon_ids, slots = np.unique(events.wagon_ids, return_inverse=True)
    judge = UnitJudge.of_wagons(feeds, wagon_ids.tolist(), UnitEvidence())
    findings = judge.scan(slots[events.rows["wagon"]], stamps_of(events.rows), events.values)
    return [Foreseen(int(events.rows["known"][finding.row]), finding) for finding in findings]
