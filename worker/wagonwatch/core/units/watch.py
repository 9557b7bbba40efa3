"""Keeping the units in an engine's records up to date with what its reports show."""

import numpy as np

from wagonwatch.core.events.batch import Events, Ints
from wagonwatch.core.features.types.sensors import Last, Max, Mean, Min
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state.record import Rows
from wagonwatch.core.state.record_list import FIRST_TIME, read_times, read_values
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.units.changes import UnitHistory, Units, with_history
from wagonwatch.core.units.conversions import ORIGINAL_NUMBER, UNIT_NAMES
from wagonwatch.core.units.feed import Feed
from wagonwatch.core.units.in_records import read_renewals, read_units, write_unit
from wagonwatch.core.units.judge import Finding, UnitJudge
from wagonwatch.core.units.jumps import stamps_of

_BATCH = 100_000
_LEVELS = (Last, Mean, Min, Max)


class UnitWatch:
    def __init__(self, states: WagonStates) -> None:
        self._states = states
        self._scoring: Scoring | None = None
        self._judge = UnitJudge([], [], {}, None)

    def scan(self, scoring: Scoring, slots: Ints, events: Events) -> list[Finding]:
        """What these events show, in order. Call it before they are applied to the records."""
        if scoring is not self._scoring:
            self._start(scoring)
        return self._judge.scan(slots, stamps_of(events.rows), events.values)

    def adopt(self, scoring: Scoring, finding: Finding) -> Ints:
        """From now on, read the feed as the finding says. Returns the slots of the changed records."""
        states = self._states
        evidence = states.unit_evidence
        if finding.change:
            evidence.units = with_history(evidence.units, finding.history)
        specs = scoring.bounded_specs
        specs = specs[specs["feed"] == states.layout.reading_cell(finding.history.reading)]
        slots = states.slots_for([switch.report.wagon_id for switch in finding.switches])
        for slot, switch in zip(slots.tolist(), finding.switches, strict=True):
            since = switch.since(states.layout.bucket_span)
            write_unit(states.records, slot, len(scoring.memos), specs, since, UNIT_NAMES.index(switch.unit))
        return slots

    def read_ahead(self, scoring: Scoring, events: Events) -> None:
        """Adopt the changes in a history that will be applied wagon by wagon, which would hide them."""
        for start in range(0, len(events), _BATCH):
            batch = events.take(slice(start, start + _BATCH))
            wagons, which = np.unique(batch.rows["wagon"], return_inverse=True)
            slots = self._states.slots_for([events.wagon_ids[wagon] for wagon in wagons.tolist()])
            for finding in self.scan(scoring, slots[which], batch):
                self.adopt(scoring, finding)

    def warm_up(self, scoring: Scoring) -> None:
        """Call the kernel that ordinary reports never reach. It changes nothing."""
        write_unit(self._states.records, 0, 0, scoring.bounded_specs[:0], 0, ORIGINAL_NUMBER)

    def _start(self, scoring: Scoring) -> None:
        """Watch this model's readings, from where the records have got to."""
        states = self._states
        evidence = states.unit_evidence
        # The changes that training found need not be recognised again.
        histories = {history.reading: history for history in (*scoring.model.card.units, *evidence.units)}
        if len(histories) > len(evidence.units):
            evidence.units = tuple(histories.values())
        specs = _watched_specs(scoring)
        feeds = watched_feeds(scoring, evidence.units)
        self._scoring = scoring
        self._judge = UnitJudge(feeds, states.wagon_ids, states.slots, evidence)
        cells = np.ascontiguousarray(specs["cell"])
        latest = self._judge.latest[: len(states)]
        latest["time"] = read_times(states.records, cells)[:, FIRST_TIME:]
        latest["value"] = read_values(states.records, cells)
        latest["unit"] = read_units(states.records, np.ascontiguousarray(specs["streak"]))
        renewal_filters = np.array([feed.renewal_filters for feed in feeds], np.int64)
        latest["renewed_at"] = read_renewals(states.records, renewal_filters)


def watched_feeds(scoring: Scoring, units: Units) -> list[Feed]:
    """The readings whose range the model knows, with the changes that they have made."""
    histories = {history.reading: history for history in units}
    feeds = []
    for column, low, high in _watched_specs(scoring)[["column", "seen_low", "seen_high"]].tolist():
        reading = scoring.layout.readings[column].name
        history = histories.get(reading) or _blank_history(scoring.model, reading, low, high)
        feeds.append(Feed.of(history, scoring.model.fleet, scoring.layout))
    return feeds


def _watched_specs(scoring: Scoring) -> Rows:
    specs = scoring.bounded_specs
    watched: Rows = specs[(specs["keeps_streak"] == 1) & np.isfinite(specs["seen_low"])]
    return watched


def _blank_history(model: RiskModel, reading: str, low: float, high: float) -> UnitHistory:
    """The usual level is the median of a feature on the reading's own scale, if the model has one."""
    swing = model.card.feeds[reading].swing
    for name, feature in model.fleet.features.items():
        if isinstance(feature, Last) and type(feature) in _LEVELS and feature.reading == reading:
            profile = model.card.inputs.get(name)
            if profile and profile.median is not None:
                return UnitHistory(reading, low, high, profile.median, swing)
    return UnitHistory(reading, low, high, (low + high) / 2, swing)
