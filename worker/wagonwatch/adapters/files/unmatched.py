"""Features, and a label, that ask for something the data does not hold."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from wagonwatch.adapters.files.history import History
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import suggest
from wagonwatch.core.events.encoder import OWN_DETAILS
from wagonwatch.core.events.filters import Filter, fits_any
from wagonwatch.core.features.catalogue import members
from wagonwatch.core.features.feature import ANY_TELEMETRY, DISTANCE, Feature
from wagonwatch.core.spelling import folded
from wagonwatch.core.state.layout import AttributeNeed, MaintenanceNeed, ReadingNeed

_FILTER_KEYS = ("kind", "component", "code")
_NAMED = 5


@dataclass(frozen=True)
class Unmatched:
    text: str
    # It names a column or a word that the data lacks, which is a slip more often than a rare event.
    unknown: bool


def find_unmatched(fleet: FleetConfig, history: History) -> list[Unmatched]:
    """One entry for each cause, naming the features that share it."""
    contents = _Contents(history)
    sharing = defaultdict(list)
    for name, feature in fleet.features.items():
        for gap in dict.fromkeys(gap for one in (feature, *members(feature)) for gap in contents.gaps(one)):
            sharing[gap].append(f"features.{name}")
    found = []
    for gap, keys in sharing.items():
        more = f" and {len(keys) - _NAMED} more" if len(keys) > _NAMED else ""
        found.append(Unmatched(f"fleet.toml: {', '.join(keys[:_NAMED])}{more}: {gap.text}", gap.unknown))
    return found


def unmatched_label(fleet: FleetConfig, history: History) -> str | None:
    gap = _Contents(history).filter_gap(fleet.label, "Set [label] to the events that count as failures.")
    return f"fleet.toml: label: {gap.text}" if gap else None


class _Contents:
    def __init__(self, history: History) -> None:
        self.attributes = _filled(history.wagons, history.attributes)
        self.readings = _filled(history.telemetry, history.readings)
        self.maintenance = history.maintenance
        self.details = _filled(history.maintenance, [*OWN_DETAILS, *history.details])
        self.has_feed = {
            ANY_TELEMETRY: history.telemetry.height > 0,
            DISTANCE: bool(_filled(history.telemetry, ["odometer_km", "distance_km"])),
        }
        self.sorts = history.maintenance.select(_FILTER_KEYS).unique().rows()
        self.words = {
            key: sorted({folded(sort[i]) for sort in self.sorts if sort[i]})
            for i, key in enumerate(_FILTER_KEYS)
        }

    def gaps(self, feature: Feature) -> Iterator[Unmatched]:
        if not self.has_feed.get(feature.feed or "", True):
            lacking = (
                "odometer_km or distance_km in its telemetry" if feature.feed == DISTANCE else "telemetry"
            )
            yield Unmatched(f"the data has no {lacking}. Add that, or remove the feature.", unknown=True)
        for need in feature.needs():
            if isinstance(need, AttributeNeed) and need.name not in self.attributes:
                yield _unknown(f"no wagon has the attribute {need.name}", need.name, self.attributes)
            elif isinstance(need, ReadingNeed) and need.name not in self.readings:
                yield _unknown(f"no telemetry has the reading {need.name}", need.name, self.readings)
            elif isinstance(need, MaintenanceNeed):
                gap = self.filter_gap(need.filter) or self._detail_gap(need)
                if gap:
                    yield gap

    def _detail_gap(self, need: MaintenanceNeed) -> Unmatched | None:
        if need.detail is None:
            return None
        name = need.detail.name
        if name not in self.details:
            return _unknown(f"no maintenance event has the detail {name}", name, self.details)
        sorts = self.maintenance.drop_nulls(name).select(_FILTER_KEYS).unique().rows()
        if any(need.filter.matches(*sort) for sort in sorts):
            return None
        return Unmatched(f"no maintenance event has {need.describe()}. Widen the filter.", unknown=False)

    def filter_gap(
        self, wanted: Filter, remedy: str = "Widen the filter, or remove the feature."
    ) -> Unmatched | None:
        if any(wanted.matches(*sort) for sort in self.sorts):
            return None
        cause = f"no maintenance event has {wanted.describe()}"
        for key in ("component", "code"):
            words = getattr(wanted, key)
            held = self.words[key]
            if words and not any(fits_any(word, words) for word in held):
                return _unknown(cause, words[0], held, remedy)
        kinds = f"The data's kinds are: {', '.join(self.words['kind']) or 'none'}."
        return Unmatched(f"{cause}. {kinds} {remedy}", unknown=False)


def _unknown(
    cause: str, word: str, held: list[str], remedy: str = "Add it to the data, or remove the feature."
) -> Unmatched:
    return Unmatched(f"{cause}. {suggest(word, held) if held else remedy}", unknown=True)


def _filled(table: pl.DataFrame, names: list[str]) -> list[str]:
    return [name for name in names if table[name].null_count() < table.height]
