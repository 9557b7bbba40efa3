"""Runs: the wagons whose readings jumped at one moment, and when they are enough to show a change of unit."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from wagonwatch.core.times import DAY, MINUTE, NEVER
from wagonwatch.core.units.changes import UnitChange, Units
from wagonwatch.core.units.conversions import ORIGINAL

_LEAST_WAGONS = 4
_WAGONS_A_MISFIT = 5
# A train's wagons may all be hot as they pass a detector. So jumps in a row must last longer than that,
# or take in many wagons that are also a large share of those with the reading.
_LEAST_SPAN = 30 * MINUTE
_MANY_WAGONS = 10
_LARGE_SHARE = 0.25
_LONGEST_TRAIN = 60
# No brake drags, and no bearing keeps just the same excess heat, for this long and this many reports.
_LEAST_STAY = DAY
_LEAST_REPORTS = 3
# Jumps that no fault could mimic need not be at one moment.
_LONGEST_PAUSE = 2 * DAY
# A change is taken back if so few wagons have followed it for each that has not.
_FOLLOWERS_A_HOLDOUT = 4
# Every checkpoint holds the runs, so they must not grow with the fleet.
_MOST_JUMPS = 200


@dataclass(frozen=True)
class Report:
    """A wagon's reading beside its last one. Both values are as they came.

    If it has no sound earlier report of the same part, the fleet's usual level stands in for that value.
    """

    wagon_id: str
    time: int
    value: float
    earlier_time: int
    earlier_value: float
    # That of the earlier value.
    present_unit: str

    @property
    def has_level(self) -> bool:
        return self.earlier_time != NEVER


@dataclass
class Jump:
    report: Report
    # The unit that explains it, if one does.
    unit: str | None
    # Whether it speaks for a change: a jump to a value that training has seen may be a bearing warming up.
    is_telling: bool
    # Whether taking it for a change could hide no fault.
    is_safe: bool
    # Whether the reading swings that far by itself. The wagon may then follow a change, but shows none.
    is_ordinary: bool = False
    # Whether no other wagon has given an ordinary report since.
    is_in_a_row: bool = True
    # The wagon's reports at its new level, and the time of the last.
    reports: int = 1
    heard: int = NEVER

    @property
    def has_stayed(self) -> bool:
        return self.reports >= _LEAST_REPORTS and self.heard - self.report.time >= _LEAST_STAY

    def is_undone_by(self, later: Report) -> bool:
        return abs(later.value - self.report.earlier_value) < abs(later.value - self.report.value)


@dataclass
class Run:
    # By wagon.
    jumps: dict[str, Jump] = field(default_factory=dict)

    @property
    def unit(self) -> str:
        """The one that explains most of the jumps."""
        counts = Counter(jump.unit for jump in self.jumps.values() if jump.unit)
        return max(counts, key=counts.__getitem__, default=ORIGINAL)

    @property
    def fitting(self) -> list[Jump]:
        unit = self.unit
        return [jump for jump in self.jumps.values() if jump.unit == unit]

    @property
    def striking(self) -> list[Jump]:
        """The fitting jumps that count as evidence."""
        return [jump for jump in self.fitting if not jump.is_ordinary]

    @property
    def is_full(self) -> bool:
        return len(self.jumps) >= _MOST_JUMPS

    @property
    def is_plausible(self) -> bool:
        """Faults give jumps of all sizes, so more than a few that do not fit end a run."""
        fitting = len(self.fitting)
        return fitting > 0 and len(self.jumps) - fitting <= 1 + fitting // _WAGONS_A_MISFIT

    @property
    def may_be_one_train(self) -> bool:
        return _span(self.striking) < _LEAST_SPAN

    def add(self, jump: Jump) -> None:
        if jump.unit:
            # This wagon was still in the old unit after those had jumped, so they had another cause.
            oldest = jump.report.earlier_time - (_LONGEST_PAUSE if jump.is_safe else 0)
            self.jumps = {wagon: own for wagon, own in self.jumps.items() if own.report.time > oldest}
        self.keep(jump)

    def keep(self, jump: Jump) -> None:
        if self.is_full:
            del self.jumps[next(iter(self.jumps))]
        self.jumps[jump.report.wagon_id] = jump

    def note_ordinary_report(self) -> None:
        for jump in self.jumps.values():
            jump.is_in_a_row = False

    def proves_change(self, count_fitted: Callable[[], int]) -> bool:
        """Whether no train or faults could explain it. `count_fitted` counts the wagons with the reading."""
        striking = self.striking
        if len(striking) >= _LONGEST_TRAIN:
            return _look_converted(striking)
        if _look_converted([jump for jump in striking if jump.has_stayed]):
            return True
        safe = [jump for jump in striking if jump.is_safe]
        return _look_converted(safe) and (_is_widespread(safe, count_fitted) or _have_lasted(safe))

    def suggests_fleet_wide_change(self, count_fitted: Callable[[], int]) -> bool:
        """Whether all the wagons that have reported of late have jumped, and are not just one train."""
        striking = self.striking
        in_a_row = [jump for jump in striking if jump.is_in_a_row]
        if len(striking) - len(in_a_row) >= _LEAST_WAGONS or not _look_converted(in_a_row):
            return False
        if _is_widespread(in_a_row, count_fitted):
            return True
        return _have_lasted(in_a_row) and len(in_a_row) > count_fitted() / 2


@dataclass
class Trial:
    """A change that was taken for the whole fleet's on its first few jumps, and is not yet proved."""

    change: UnitChange
    run: Run
    # The wagons that have reported since, and have not followed.
    holdouts: int = 0
    # Whether they jumped as a train does at a detector, and one was back at its level in its next report.
    has_cooled: bool = False

    @property
    def has_failed(self) -> bool:
        too_many = max(_LEAST_WAGONS, len(self.run.jumps) / _FOLLOWERS_A_HOLDOUT)
        return self.has_cooled or self.holdouts >= too_many


@dataclass
class UnitEvidence:
    """What is known of the units of some wagons' feeds. A checkpoint keeps it."""

    units: Units = ()
    # By reading.
    runs: dict[str, Run] = field(default_factory=dict)
    trials: dict[str, Trial] = field(default_factory=dict)

    @classmethod
    def of_shares(cls, shares: list["UnitEvidence"]) -> "UnitEvidence":
        """That of a whole fleet, from that of each share of its wagons."""
        found = [history for share in shares for history in share.units]
        # The share that saw a change of unit first has the best date for it.
        found.sort(key=lambda history: (len(history.changes), -history.changes[-1].since))
        histories = {history.reading: history for history in found}
        whole = cls(tuple(histories.values()))
        for share in shares:
            for reading, run in share.runs.items():
                for jump in run.jumps.values():
                    whole.runs.setdefault(reading, Run()).keep(jump)
            for reading, trial in share.trials.items():
                if trial.change in histories[reading].changes:
                    whole.trials[reading] = trial
        return whole


def _look_converted(jumps: list[Jump]) -> bool:
    if len(jumps) < _LEAST_WAGONS or not any(jump.is_telling for jump in jumps):
        return False
    # A conversion keeps the differences between wagons.
    before = {jump.report.earlier_value for jump in jumps}
    after = {jump.report.value for jump in jumps}
    return len(after) > 1 or len(before) == 1


def _span(jumps: list[Jump]) -> int:
    times = [jump.report.time for jump in jumps]
    return max(times, default=0) - min(times, default=0)


def _is_widespread(jumps: list[Jump], count_fitted: Callable[[], int]) -> bool:
    if _span(jumps) >= _LEAST_SPAN:
        return True
    return len(jumps) >= _MANY_WAGONS and len(jumps) >= _LARGE_SHARE * count_fitted()


def _have_lasted(jumps: list[Jump]) -> bool:
    return max(jump.heard for jump in jumps) - min(jump.report.time for jump in jumps) >= _LEAST_SPAN
