"""Judging which unit each wagon's feed is in, from its own jumps and from those of other wagons.

It needs no model and no records, so the engine and training both use it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import median
from typing import NamedTuple, Self

import numpy as np

from wagonwatch.core.events.batch import Floats, Ints
from wagonwatch.core.state.plausibility import SENTINELS
from wagonwatch.core.state.record import Rows
from wagonwatch.core.times import NEVER
from wagonwatch.core.units.changes import UnitChange, UnitHistory
from wagonwatch.core.units.conversions import ORIGINAL, UNIT_NAMES, UNITS, in_original
from wagonwatch.core.units.feed import Feed
from wagonwatch.core.units.jumps import LATEST, STEADY, WATCHED, next_report_of_note
from wagonwatch.core.units.runs import Jump, Report, Run, Trial, UnitEvidence


class Switch(NamedTuple):
    """From this report on, its wagon's feed is in `unit`."""

    report: Report
    unit: str

    def since(self, bucket: int) -> int:
        """The start of the report's bucket if that holds nothing earlier, so that it has one unit."""
        start = self.report.time // bucket * bucket
        return start if self.report.earlier_time < start else self.report.time


class Finding(NamedTuple):
    """What the event in `row` has shown. The reading then has this history."""

    row: int
    history: UnitHistory
    switches: list[Switch]
    # Given if earlier reports were judged in another unit than they are now.
    change: UnitChange | None = None


class UnitJudge:
    """It keeps the runs and trials of `evidence` up to date. With none, it looks for no new change."""

    def __init__(
        self,
        feeds: list[Feed],
        wagon_ids: Sequence[str],
        slots: dict[str, int],
        evidence: UnitEvidence | None,
    ) -> None:
        self.feeds = feeds
        self._wagon_ids = wagon_ids
        self._slots = slots
        self._finds_changes = evidence is not None
        self._evidence = evidence or UnitEvidence()
        # For each wagon and feed. It has room for more wagons than there are.
        self.latest = np.empty((0, len(feeds)), LATEST)
        self._make_room()
        self._watched = np.zeros(len(feeds), WATCHED)
        for j, feed in enumerate(feeds):
            self._describe(j)
            for run in self._runs_of(feed):
                known = [slots[wagon_id] for wagon_id in run.jumps if wagon_id in slots]
                self.latest["is_in_run"][known, j] = True

    @classmethod
    def of_wagons(cls, feeds: list[Feed], wagon_ids: Sequence[str], evidence: UnitEvidence | None) -> Self:
        """For a history from its start. A wagon's slot is its place in `wagon_ids`."""
        return cls(feeds, wagon_ids, {wagon_id: slot for slot, wagon_id in enumerate(wagon_ids)}, evidence)

    def scan(self, slots: Ints, stamps: Rows, values: Floats) -> list[Finding]:
        """What these events show, in order. `stamps` are from `stamps_of`."""
        self._make_room()
        found: list[Finding] = []
        row = j = 0
        while True:
            row, j, vote = next_report_of_note(self._watched, self.latest, slots, stamps, values, row, j)
            if row == len(stamps):
                return found
            slot = int(slots[row])
            value = float(values[row, self.feeds[j].column])
            report = self._take_report(j, slot, int(stamps[row]["time"]), value)
            for finding in self._weigh(row, j, report, vote):
                found.append(finding)
                for switch in finding.switches:
                    own = self.latest[self._slots[switch.report.wagon_id], j]
                    own["unit"] = UNIT_NAMES.index(switch.unit)
            runs = self._runs_of(self.feeds[j])
            self.latest[slot, j]["is_in_run"] = any(report.wagon_id in run.jumps for run in runs)
            self._describe(j)
            j += 1

    def _make_room(self) -> None:
        if len(self.latest) < len(self._wagon_ids):
            latest = np.zeros((2 * len(self._wagon_ids), len(self.feeds)), LATEST)
            latest["time"] = NEVER
            latest["renewed_at"] = NEVER
            latest[: len(self.latest)] = self.latest
            self.latest = latest

    def _runs_of(self, feed: Feed) -> list[Run]:
        run = self._evidence.runs.get(feed.reading)
        trial = self._evidence.trials.get(feed.reading)
        return [own for own in (run, trial and trial.run) if own]

    def _describe(self, j: int) -> None:
        """Tell the kernel of feed number `j`."""
        feed = self.feeds[j]
        changes = feed.history.changes
        run = self._evidence.runs.get(feed.reading)
        watched = self._watched[j]
        watched["column"] = feed.column
        watched["low"] = feed.history.low
        watched["high"] = feed.history.high
        watched["usual"] = feed.history.usual
        watched["swing_low"], watched["swing_high"] = feed.history.swing or (np.nan, np.nan)
        watched["renewal_filters"] = feed.renewal_filters
        watched["changes"] = len(changes)
        for i, change in enumerate(changes):
            watched["after"][i] = change.after
            watched["since"][i] = change.since
        watched["is_temperature"] = feed.is_temperature
        watched["has_run"] = bool(run)
        watched["has_jumps_in_a_row"] = bool(run and any(jump.is_in_a_row for jump in run.jumps.values()))

    def _take_report(self, j: int, slot: int, time: int, value: float) -> Report:
        history = self.feeds[j].history
        earlier_time, earlier_value, renewed_at, number, is_in_run = self.latest[slot, j].item()
        self.latest[slot, j] = (time, value, renewed_at, number, is_in_run)
        unit = UNIT_NAMES[number]
        is_error_code = not history.low <= earlier_value <= history.high and earlier_value in SENTINELS
        if is_error_code:
            earlier_time = NEVER
        if earlier_time == NEVER or earlier_time <= renewed_at < time:
            earlier_value = UNITS[unit].of(history.usual)
        return Report(self._wagon_ids[slot], time, value, earlier_time, earlier_value, unit)

    def _weigh(self, row: int, j: int, report: Report, vote: int) -> Iterator[Finding]:
        feed = self.feeds[j]
        change = feed.history.last_change_before(report.time)
        has_followed = bool(change and feed.follows(report, change))
        trial = self._evidence.trials.get(feed.reading)
        if trial and trial.change == change:
            yield from self._continue_trial(row, j, report, has_followed)
        if self.feeds[j] is not feed:
            # The change has been taken back.
            return
        has_gone_back = not has_followed and vote != STEADY and feed.has_gone_back(report)
        if has_followed or has_gone_back:
            unit = change.unit if change and has_followed else ORIGINAL
            yield Finding(row, feed.history, [Switch(report, unit)])
        if self._finds_changes and not has_followed and report.has_level:
            yield from self._continue_run(row, j, report, vote, has_gone_back)

    def _continue_run(
        self, row: int, j: int, report: Report, vote: int, has_gone_back: bool
    ) -> Iterator[Finding]:
        feed = self.feeds[j]
        run = self._evidence.runs.pop(feed.reading, None) or Run()
        if report.wagon_id in run.jumps:
            _hear_again(feed, run, report)
        elif vote == STEADY:
            run.note_ordinary_report()
        else:
            run.add(_jump(feed, report, UNIT_NAMES[vote] if vote >= 0 else None, has_gone_back))
        if run.is_plausible:
            yield from self._judge_run(row, j, run)

    def _count_fitted(self, j: int) -> int:
        return int(np.count_nonzero(self.latest["time"][:, j] != NEVER))

    def _judge_run(self, row: int, j: int, run: Run) -> Iterator[Finding]:
        reading = self.feeds[j].reading
        count_fitted = partial(self._count_fitted, j)
        if run.proves_change(count_fitted):
            is_fleet_wide = all(jump.is_in_a_row for jump in run.fitting)
            self._evidence.trials.pop(reading, None)
            yield self._adopt(row, j, run, list(run.jumps.values()), is_fleet_wide)
        elif run.suggests_fleet_wide_change(count_fitted):
            in_a_row = [jump for jump in run.jumps.values() if jump.is_in_a_row]
            finding = self._adopt(row, j, run, in_a_row, is_fleet_wide=True)
            assert finding.change
            self._evidence.trials[reading] = Trial(finding.change, run)
            yield finding
        else:
            self._evidence.runs[reading] = run

    def _adopt(self, row: int, j: int, run: Run, jumps: list[Jump], is_fleet_wide: bool) -> Finding:
        """Take these of the run's jumps for a change."""
        history = self.feeds[j].history
        unit = run.unit
        fitting = [jump.report for jump in jumps if jump.unit == unit]
        since = min(report.time for report in fitting)
        after = min(max(report.earlier_time for report in fitting), since - 1)
        change = UnitChange(history.reading, after, since, unit, is_fleet_wide)
        if not history.changes:
            levels = (in_original(report.earlier_value, report.present_unit) for report in fitting)
            history = replace(history, usual=median(levels))
        self.feeds[j] = replace(self.feeds[j], history=history.with_change(change))
        return Finding(row, self.feeds[j].history, self._followers(j, jumps, change), change)

    def _followers(self, j: int, jumps: list[Jump], change: UnitChange) -> list[Switch]:
        """Of these wagons, those that have made the change and are not yet read in its unit."""
        feed = self.feeds[j]
        return [
            Switch(jump.report, change.unit)
            for jump in jumps
            if (jump.unit == change.unit or feed.follows(jump.report, change))
            and self._unit_of(jump.report.wagon_id, j) not in (change.unit, None)
        ]

    def _unit_of(self, wagon_id: str, j: int) -> str | None:
        slot = self._slots.get(wagon_id)
        return None if slot is None else UNIT_NAMES[self.latest[slot, j]["unit"]]

    def _continue_trial(self, row: int, j: int, report: Report, has_followed: bool) -> Iterator[Finding]:
        feed = self.feeds[j]
        trial = self._evidence.trials.pop(feed.reading)
        change = trial.change
        _note_in_trial(feed, trial, report, has_followed)
        jumps = list(trial.run.jumps.values())
        if trial.has_failed:
            yield self._take_back(row, j, trial.run, change)
        elif trial.run.is_full or trial.run.proves_change(partial(self._count_fitted, j)):
            # Those that jumped before another wagon's ordinary report have waited for the proof.
            waiting = [jump for jump in jumps if not jump.is_in_a_row]
            switches = self._followers(j, waiting, change)
            if switches:
                yield Finding(row, feed.history, switches, change)
        elif jumps:
            self._evidence.trials[feed.reading] = trial

    def _take_back(self, row: int, j: int, run: Run, change: UnitChange) -> Finding:
        """It was not the fleet's, so its values may be true. The wagons may yet prove it by staying."""
        feed = self.feeds[j]
        history = feed.history.without(change)
        self.feeds[j] = replace(feed, history=history)
        run.note_ordinary_report()
        self._evidence.runs[feed.reading] = run
        reports = (jump.report for jump in run.jumps.values())
        converted = (own for own in reports if self._unit_of(own.wagon_id, j) == change.unit)
        switches = [Switch(own, own.present_unit) for own in converted]
        return Finding(row, history, switches, replace(change, unit=history.unit))


def _note_in_trial(feed: Feed, trial: Trial, report: Report, has_followed: bool) -> None:
    run = trial.run
    change = trial.change
    jump = run.jumps.get(report.wagon_id)
    if jump and jump.reports == 1 and jump.is_undone_by(report) and run.may_be_one_train:
        trial.has_cooled = True
    elif jump:
        _hear_again(feed, run, report)
    elif has_followed:
        run.jumps[report.wagon_id] = _jump(feed, report, change.unit)
    elif report.has_level and report.earlier_time < change.since and report.present_unit != change.unit:
        trial.holdouts += 1


def _jump(feed: Feed, report: Report, unit: str | None, has_gone_back: bool = False) -> Jump:
    is_telling = has_gone_back or not feed.is_familiar(report.value, report.present_unit)
    is_unmistakable = report.present_unit == ORIGINAL and unit in feed.unmistakable_units
    is_ordinary = not has_gone_back and feed.is_ordinary(report.value, report.present_unit)
    return Jump(report, unit, is_telling, is_safe=has_gone_back or is_unmistakable, is_ordinary=is_ordinary)


def _hear_again(feed: Feed, run: Run, report: Report) -> None:
    """A wagon that falls back to its earlier values leaves the run."""
    jump = run.jumps[report.wagon_id]
    if jump.is_undone_by(report):
        del run.jumps[report.wagon_id]
    elif jump.unit and feed.keeps_level(jump.report, report.value, jump.unit):
        jump.reports += 1
        jump.heard = report.time
        jump.is_telling |= not feed.is_familiar(report.value, jump.report.present_unit)
