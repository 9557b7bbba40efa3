"""A history's shares as timelines, with the facts about the whole fleet that each of them needs."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import polars as pl

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.files.encode import category_texts, encode_history
from wagonwatch.adapters.files.history import History
from wagonwatch.adapters.files.repeats import Oddities, Repeats
from wagonwatch.adapters.files.shares import Share, Shares, first_hashes, is_among, overlap
from wagonwatch.adapters.files.wagon_hash import HASHES
from wagonwatch.adapters.shares.runner import Result, Runner
from wagonwatch.adapters.shares.saved_events import SavedEvents
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Events, Ints
from wagonwatch.core.events.rows import TELEMETRY
from wagonwatch.core.features.snapshots import Timeline, service_spans
from wagonwatch.core.spelling import category_key
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.times import FOREVER, MAX_AHEAD, NEVER
from wagonwatch.core.units.changes import Units

# A longer history is encoded again for each pass, since its events would take too much of the scratch folder.
_MOST_SHARES_SAVED = 8

_Extra = TypeVar("_Extra")
_Hold = Callable[[Events], Events | SavedEvents | None]


class Gatherer(Protocol):
    """It takes something from each share while the history is opened, which spares it a pass of its own."""

    @property
    def extract(self) -> Callable[[Events], Any]:
        """It is run where the share is, so it must be picklable."""

    def keep(self, extracted: Any, /) -> None:
        """It is called in the command's own process."""


@dataclass(frozen=True)
class ShareTimeline(Timeline):
    """One share's events, which number its own wagons from 0. `numbers` has each one's in the whole fleet."""

    numbers: Ints

    def in_fleet(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with its `wagon` column numbered as in the whole fleet."""
        return table.with_columns(wagon=pl.Series(self.numbers[table["wagon"].to_numpy()]))


@dataclass(frozen=True)
class _Recipe:
    """How to make a share's timeline, and which of its events are wanted."""

    fleet: FleetConfig
    layout: Layout
    # Later events are taken for mistakes.
    latest: int
    keeps_repeats: bool
    patience: int = 0
    categories: tuple[tuple[float, str], ...] = ()
    until: int = FOREVER
    hashes: range = HASHES
    has_telemetry: bool = True
    # The changes of unit that `convert` undoes.
    units: Units = ()
    convert: Callable[[Events], Events] | None = None

    def encode(self, history: History) -> tuple[Events, Oddities, int]:
        """The events that count, what is odd about them, and how late the latest came."""
        events = encode_history(history, self.fleet, self.layout)
        end = int(np.searchsorted(events.rows["known"], self.latest, "right"))
        repeats = Repeats(events.take(slice(end)))
        oddities = repeats.oddities() + Oddities.of_future(events.take(slice(end, None)))
        kept = repeats.events if self.keeps_repeats else repeats.removed(self.layout)
        return kept, oddities, repeats.patience()

    def chosen(self, events: Events) -> Events:
        events = Timeline(self.layout, events, 0).until(self.until).events
        if not self.has_telemetry:
            events = events.take(events.rows["stream"] != TELEMETRY)
        if self.hashes != HASHES:
            is_drawn = is_among(pl.Series(events.wagon_ids, dtype=pl.String), self.hashes).to_numpy()
            events = events.take(is_drawn[events.rows["wagon"]])
        return self.convert(events) if self.convert else events


@dataclass(frozen=True)
class _Part:
    share: Share
    # Its wagons in order, and each one's number in the fleet.
    wagon_ids: pl.Series
    numbers: Ints
    # Its events, if they need not be encoded again: in memory for a history of one share, or else in files.
    held: Events | SavedEvents | None
    # Whether those have repeats that `without_repeats` has since been asked to leave out.
    awaits_merging: bool = False


@dataclass(frozen=True)
class _Extent:
    events: int
    first: int
    last: int
    # See `service_spans`. A wagon with no event arrives FOREVER.
    service: Ints

    @classmethod
    def of(cls, events: Events, active_days: float | None) -> Self:
        return cls(len(events), *dated_span(events), service_spans(events, active_days))


@dataclass(frozen=True)
class _Survey:
    wagon_ids: pl.Series
    extent: _Extent
    oddities: Oddities
    patience: int
    category_texts: Counter[str]
    held: Events | SavedEvents | None


@dataclass(frozen=True)
class Timelines:
    """A whole history, ready for the kernel. Wagons are numbered by their place in the sorted `wagon_ids`.

    `events`, `first`, `last` and `service` describe it as it was opened, or as `until` has cut it.
    """

    runner: Runner
    wagon_ids: list[str]
    events: int
    # When its first and its last dated event became known, or NEVER.
    first: int
    last: int
    # For each wagon, its `service_spans` under the fleet's `active_days`.
    service: Ints
    _recipe: _Recipe
    _parts: list[_Part]

    @property
    def layout(self) -> Layout:
        return self._recipe.layout

    @property
    def patience(self) -> int:
        return self._recipe.patience

    @property
    def units(self) -> Units:
        """The changes of unit by which it is `converted`."""
        return self._recipe.units

    @cached_property
    def categories(self) -> dict[float, str]:
        return dict(self._recipe.categories)

    @cached_property
    def known_wagons(self) -> list[str]:
        """Those that have an event. After `until`, `wagon_ids` may name others too."""
        arrivals, _ = self.service.T
        return [self.wagon_ids[number] for number in np.flatnonzero(arrivals != FOREVER).tolist()]

    def map(
        self, function: Callable[[ShareTimeline], Result], doing: str, *, brief: bool = False
    ) -> Iterator[Result]:
        """`function` of each share. It must be picklable, and leave the events as they are.

        There is at least one share, but a share may have no events.
        """
        of_part = partial(_of_timeline, function, self._recipe)
        return self.runner.map(of_part, self._chosen_parts(), doing, brief=brief)

    def map_with(
        self, function: Callable[[ShareTimeline, _Extra], Result], deal: Callable[[Ints], _Extra], doing: str
    ) -> Iterator[Result]:
        """As `map`, but each share is also sent what `deal` gives for its wagons' numbers."""
        items = [(part, deal(part.numbers)) for part in self._chosen_parts()]
        return self.runner.map(partial(_of_timeline_with, function, self._recipe), items, doing)

    def until(self, time: int) -> "Timelines":
        """What was known by then."""
        earlier = self._with(until=min(time, self._recipe.until))
        measure = partial(_measure, self._recipe.fleet.training.active_days)
        return earlier._measured(earlier.map(measure, "Cutting the history", brief=True))

    def among(self, hashes: range) -> "Timelines":
        """For `map` to be given only those wagons."""
        return self._with(hashes=overlap(hashes, self._recipe.hashes))

    def sample(self, fraction: float) -> "Timelines":
        """For `map` to be given only a fair sample of the wagons, the same every time."""
        return self.among(first_hashes(fraction))

    def converted(self, units: Units, convert: Callable[[Events], Events]) -> "Timelines":
        """For `map` to be given readings in one unit. An engine needs them as they came."""
        return self._with(units=units, convert=convert)

    def without_telemetry(self) -> "Timelines":
        """For `map` to be given only the register and the maintenance, which is much quicker."""
        return self._with(has_telemetry=False)

    def without_repeats(self) -> "Timelines":
        """For a history that was opened with its repeats."""
        return replace(self._with(keeps_repeats=False), _parts=list(map(self._merged, self._parts)))

    def _chosen_parts(self) -> list[_Part]:
        return [part for part in self._parts if overlap(part.share.hashes, self._recipe.hashes)]

    def _merged(self, part: _Part) -> _Part:
        if not isinstance(part.held, Events):
            return replace(part, awaits_merging=True)
        return replace(
            part, held=Repeats(replace(part.held, rows=part.held.rows.copy())).removed(self.layout)
        )

    def _with(self, **changes: object) -> "Timelines":
        return replace(self, _recipe=replace(self._recipe, **changes))  # type: ignore[arg-type]

    def _measured(self, shares: Iterable[tuple[Ints, _Extent]]) -> "Timelines":
        service = np.full((len(self.wagon_ids), 2), FOREVER)
        extents = []
        for numbers, extent in shares:
            service[numbers] = extent.service
            extents.append(extent)
        return replace(
            self,
            events=sum(extent.events for extent in extents),
            first=min((extent.first for extent in extents if extent.first != NEVER), default=NEVER),
            last=max(extent.last for extent in extents),
            service=service,
        )


def to_timelines(
    history: Shares,
    fleet: FleetConfig,
    layout: Layout | None = None,
    *,
    keep_repeats: bool = False,
    gatherer: Gatherer | None = None,
) -> Timelines:
    """The events that count: none from the far future, and no repeats unless an engine is to merge them."""
    recipe = _Recipe(fleet, layout or fleet.layout, real_time() + MAX_AHEAD, keep_repeats)
    survey_share = partial(_survey, recipe, _way_to_hold(history), gatherer.extract if gatherer else None)
    surveys = []
    for survey, extracted in history.map(survey_share, "Checking the events", brief=True):
        surveys.append(survey)
        if gatherer:
            gatherer.keep(extracted)
    sum((survey.oddities for survey in surveys), Oddities()).report()
    if not any(survey.extent.events for survey in surveys):
        raise UserError("The data folder holds no events.")
    wagon_ids = pl.concat(survey.wagon_ids for survey in surveys).sort()
    parts = []
    for share, survey in zip(history.shares, surveys, strict=True):
        numbers = wagon_ids.search_sorted(survey.wagon_ids).cast(pl.Int64).to_numpy()
        parts.append(_Part(share, survey.wagon_ids, numbers, survey.held))
    recipe = replace(
        recipe,
        patience=max(survey.patience for survey in surveys),
        categories=_commonest_spellings(survey.category_texts for survey in surveys),
    )
    unmeasured = Timelines(
        history.runner, wagon_ids.to_list(), 0, NEVER, NEVER, np.zeros(0, np.int64), recipe, parts
    )
    return unmeasured._measured((part.numbers, own.extent) for part, own in zip(parts, surveys, strict=True))


def to_timeline(history: History, fleet: FleetConfig, layout: Layout | None = None) -> Timeline:
    """A history that is in memory, as one timeline."""
    (timeline,) = to_timelines(Shares.of(history), fleet, layout).map(lambda whole: whole, "", brief=True)
    return timeline


def dated_span(events: Events) -> tuple[int, int]:
    """When the first and the last dated event became known. Both are NEVER if there is none."""
    known = events.rows["known"]
    dated = known[bisect_right(known, NEVER) :]
    return (int(dated[0]), int(dated[-1])) if len(dated) else (NEVER, NEVER)


def _way_to_hold(history: Shares) -> _Hold | None:
    if history.runner.is_remote or len(history.shares) > _MOST_SHARES_SAVED:
        return None
    if len(history.shares) == 1:
        return lambda events: events
    return partial(SavedEvents.save, folder=history.runner.scratch)


def _survey(
    recipe: _Recipe, hold: _Hold | None, extract: Callable[[Events], Any] | None, history: History
) -> tuple[_Survey, Any]:
    events, oddities, patience = recipe.encode(history)
    survey = _Survey(
        wagon_ids=pl.Series(events.wagon_ids, dtype=pl.String),
        extent=_Extent.of(events, recipe.fleet.training.active_days),
        oddities=oddities,
        patience=patience,
        category_texts=category_texts(history, recipe.layout),
        held=hold(events) if hold else None,
    )
    return survey, extract(events) if extract else None


def _commonest_spellings(shares: Iterable[Counter[str]]) -> tuple[tuple[float, str], ...]:
    """The text of each category key. It must not depend on which share or row comes first."""
    counts: Counter[str] = Counter()
    for own in shares:
        counts.update(own)
    spellings: dict[float, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spellings.setdefault(category_key(text), text)
    return tuple(spellings.items())


def _measure(active_days: float | None, share: ShareTimeline) -> tuple[Ints, _Extent]:
    return share.numbers, _Extent.of(share.events, active_days)


def _of_timeline(function: Callable[[ShareTimeline], Result], recipe: _Recipe, part: _Part) -> Result:
    events = part.held
    if events is None:
        events = _read_again(recipe, part)
    elif isinstance(events, SavedEvents):
        events = events.open(part.wagon_ids.to_list())
        if part.awaits_merging:
            events = Repeats(events).removed(recipe.layout)
    events = replace(recipe.chosen(events), categories=dict(recipe.categories))
    return function(ShareTimeline(recipe.layout, events, recipe.patience, part.numbers))


def _of_timeline_with(
    function: Callable[[ShareTimeline, _Extra], Result], recipe: _Recipe, item: tuple[_Part, _Extra]
) -> Result:
    part, extra = item
    return _of_timeline(lambda share: function(share, extra), recipe, part)


def _read_again(recipe: _Recipe, part: _Part) -> Events:
    """The share's events, less some that `recipe` does not want, with its wagons numbered as at first."""
    history = part.share.source.read(overlap(part.share.hashes, recipe.hashes))
    if not recipe.has_telemetry:
        history = replace(history, telemetry=history.telemetry.clear())
    events, _, _ = recipe.encode(history)
    found = pl.Series(events.wagon_ids, dtype=pl.String)
    if not found.is_in(part.wagon_ids.implode()).all():
        raise UserError("The data changed while it was being read. Run the command again.")
    if len(found) < len(part.wagon_ids):
        events.rows["wagon"] = part.wagon_ids.search_sorted(found).to_numpy()[events.rows["wagon"]]
    return replace(events, wagon_ids=part.wagon_ids.to_list())
