"""Judging units over the whole fleet for a replay, so that each share does as one engine of all would."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from wagonwatch.adapters.shares.runner import Result, Runner
from wagonwatch.adapters.shares.runs import Runs
from wagonwatch.adapters.shares.timelines import ShareTimeline, Timelines
from wagonwatch.core.events.batch import Events, Ints
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.times import NEVER
from wagonwatch.core.units.feed import Feed
from wagonwatch.core.units.foresight import Foreseen
from wagonwatch.core.units.judge import Finding, UnitJudge
from wagonwatch.core.units.jumps import STAMP, stamps_of
from wagonwatch.core.units.runs import UnitEvidence
from wagonwatch.core.units.watch import watched_feeds

# An event's place in the order in which `send` sends a history. The files' own order is lost in the cut.
# `wagon` is its number in the fleet, and `row` is its own in its share.
_PLACE = np.dtype([("known", "i8"), ("stream", "i8"), ("wagon", "i8"), ("row", "i8")])

Replay = Callable[[ShareTimeline, list[Foreseen]], Result]


class _Reports(NamedTuple):
    """What the judge reads of a share's events. The table numbers wagons by their place in `wagon_ids`."""

    wagon_ids: pl.Series
    table: pl.DataFrame


class _Placed(NamedTuple):
    place: tuple[int, int, int, int]
    finding: Finding


class FleetUnits:
    """For one replay. It must `keep` what `extract` gives for each share, which `to_timelines` can see to."""

    def __init__(self, model: RiskModel, runner: Runner) -> None:
        self._feeds = watched_feeds(Scoring(model), model.card.units)
        self.extract = partial(_reports, self._feeds)
        self._runs = Runs([], ["known"], runner)
        # Share after share. The tables in `_runs` number wagons by their place in it.
        self._wagon_ids = pl.Series(dtype=pl.String)

    def keep(self, reports: _Reports) -> None:
        self._runs.add(reports.table.with_columns(pl.col("wagon") + len(self._wagon_ids)))
        self._wagon_ids.append(reports.wagon_ids)

    def read(self, timelines: Timelines) -> None:
        """For a history that was opened before the model was known."""
        extract = self.extract
        for reports in timelines.map(lambda share: extract(share.events), "Checking the units", brief=True):
            self.keep(reports)

    def replay(self, timelines: Timelines, replay: Replay[Result], doing: str) -> Iterator[Result]:
        """`replay` of each share, with the findings that concern it."""
        found = self._judge(timelines.wagon_ids) if self._feeds else []
        return timelines.map_with(partial(_replay_share, replay), _dealer(found, timelines.wagon_ids), doing)

    def _judge(self, wagon_ids: list[str]) -> list[_Placed]:
        numbers = pl.Series(wagon_ids).search_sorted(self._wagon_ids).cast(pl.Int64).to_numpy()
        feeds = [replace(feed, column=j) for j, feed in enumerate(self._feeds)]
        judge = UnitJudge.of_wagons(feeds, wagon_ids, UnitEvidence())
        found: list[_Placed] = []
        for moments in _whole_moments(self._runs.take_all()):
            piece = _in_order(moments.with_columns(wagon=numbers[moments["wagon"].to_numpy()]))
            stamps = np.empty(piece.height, STAMP)
            stamps["time"] = piece["time"].to_numpy()
            stamps["filters"] = piece["filters"].to_numpy()
            values = piece.select("^value_.*$").to_numpy(order="c", writable=True)
            findings = judge.scan(piece["wagon"].to_numpy(writable=True), stamps, values)
            places = piece.select(_PLACE.names)[[finding.row for finding in findings]]
            found += map(_Placed, places.iter_rows(), findings)
        return found


def _reports(feeds: list[Feed], events: Events) -> _Reports:
    events = events if feeds else events.take(slice(0))
    stamps = stamps_of(events.rows)
    columns = {
        **{name: events.rows[name] for name in ("known", "stream", "wagon")},
        "row": np.arange(len(events), dtype=np.uint32),
        "time": stamps["time"],
        "filters": stamps["filters"],
        **{f"value_{j}": events.values[:, feed.column] for j, feed in enumerate(feeds)},
    }
    table = pl.DataFrame(columns).filter(pl.col("time") != NEVER)
    return _Reports(pl.Series(events.wagon_ids, dtype=pl.String), table)


def _whole_moments(pieces: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same rows, cut so that those known at one moment are in one piece."""
    rest: list[pl.DataFrame] = []
    for piece in pieces:
        if piece.height:
            rows = pl.concat([*rest, piece])
            end = rows["known"].search_sorted(rows["known"][-1], "left")
            yield rows.head(end)
            rest = [rows.slice(end)]
    yield from rest


def _in_order(reports: pl.DataFrame) -> pl.DataFrame:
    """They are in order of `known`, so only those that tie need sorting."""
    known = reports["known"].to_numpy()
    is_tied = np.zeros(len(known), bool)
    is_tied[1:] = known[1:] == known[:-1]
    is_tied[:-1] |= is_tied[1:]
    tied = np.flatnonzero(is_tied)
    order = np.arange(len(known))
    order[tied] = tied[
        _sending_order(*(reports[name].to_numpy()[tied] for name in ("known", "stream", "wagon")))
    ]
    return reports[order]


def _sending_order(known: Ints, streams: Ints, wagons: Ints) -> Ints:
    """Each wagon's events keep their order."""
    return np.lexsort((wagons, streams, known))


def _dealer(found: list[_Placed], wagon_ids: list[str]) -> Callable[[Ints], list[_Placed]]:
    """A share needs every change of unit, but only its own wagons' switches."""
    is_change = np.array([own.finding.change is not None for own in found], bool)
    shown_by = np.array([own.place for own in found], _PLACE)["wagon"]

    def deal(numbers: Ints) -> list[_Placed]:
        wagons = {wagon_ids[number] for number in numbers.tolist()}
        dealt = []
        for i in np.flatnonzero(is_change | np.isin(shown_by, numbers)).tolist():
            place, finding = found[i]
            own = [switch for switch in finding.switches if switch.report.wagon_id in wagons]
            dealt.append(_Placed(place, finding._replace(switches=own)))
        return dealt

    return deal


def _replay_share(replay: Replay[Result], share: ShareTimeline, found: list[_Placed]) -> Result:
    if not found:
        # Wagons are then independent, so their order within a moment is of no account.
        return replay(share, [])
    rows = share.events.rows
    keys = (rows["known"], rows["stream"], share.numbers[rows["wagon"]])
    order = _sending_order(*keys)
    places = np.rec.fromarrays([*(key[order] for key in keys), order], _PLACE)
    wanted = np.array([own.place for own in found], _PLACE)
    due = zip(wanted["known"].tolist(), places.searchsorted(wanted).tolist(), found, strict=True)
    foreseen = [Foreseen(known, own.finding._replace(row=row)) for known, row, own in due]
    return replay(replace(share, events=share.events.take(order)), foreseen)
