"""Which facts a ledger keeps. It follows from the features, and stays fixed for the life of the state."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import BaseModel, ConfigDict

from wagonwatch.core.errors import UserError
from wagonwatch.core.events.filters import Filter
from wagonwatch.core.state import record as rec
from wagonwatch.core.times import DAY, FOREVER, HOUR, NEVER, to_micros
from wagonwatch_schemas.fields import FIRST_YEAR, MAX_READINGS

MAX_FILTERS = 63
LATE_DAYS = 366
REMEMBERED = 512
_MONTHS = 12 * 300

Form = Literal["number", "date", "category"]

LAYOUT_SPEC = np.dtype(
    [
        ("bucket", "i8"),
        ("metres_per_minute", "f8"),
        ("work_span", "i8"),
        ("route_span", "i8"),
        ("route_filters", "i8"),
        ("keeps_route", "i8"),
        ("remembered", "i8"),
        ("active_span", "i8"),
        ("attributes", "i8"),
        ("readings", "i8"),
        ("reading_span", "i8", MAX_READINGS),
        ("month_starts", "i8", _MONTHS),
    ]
)


@dataclass(frozen=True)
class AttributeNeed:
    name: str
    form: Form


@dataclass(frozen=True)
class ReadingNeed:
    """The latest value, and `days` of buckets that are `width` floats each."""

    name: str
    days: float = 0
    width: int = 0


@dataclass(frozen=True)
class MaintenanceNeed:
    filter: Filter
    days: float = 0
    positions: bool = False


@dataclass(frozen=True)
class DistanceNeed:
    days: float = 0


Need = AttributeNeed | ReadingNeed | MaintenanceNeed | DistanceNeed


class Layout(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = rec.RECORD_FORMAT
    id_format: str
    bucket: str
    timezone: str
    max_km_per_day: float
    attributes: tuple[AttributeNeed, ...]
    readings: tuple[ReadingNeed, ...]
    works: tuple[MaintenanceNeed, ...]
    route: DistanceNeed | None

    @classmethod
    def of(cls, needs: Iterable[Need], **conventions: object) -> "Layout":
        attributes: dict[AttributeNeed, None] = {}
        readings: dict[str, ReadingNeed] = {}
        works: dict[Filter, MaintenanceNeed] = {}
        route: DistanceNeed | None = None
        for need in needs:
            if isinstance(need, AttributeNeed):
                attributes[need] = None
            elif isinstance(need, ReadingNeed):
                old = readings.get(need.name, need)
                readings[need.name] = ReadingNeed(
                    need.name, max(need.days, old.days), max(need.width, old.width)
                )
            elif isinstance(need, MaintenanceNeed):
                was = works.get(need.filter, need)
                works[need.filter] = MaintenanceNeed(
                    need.filter, max(need.days, was.days), need.positions or was.positions
                )
            else:
                route = DistanceNeed(max(need.days, (route or need).days))
        for count, limit, what in (
            (len(works), MAX_FILTERS, "filters"),
            (len(readings), MAX_READINGS, "readings"),
        ):
            if count > limit:
                raise UserError(
                    f"fleet.toml: features: they use {count} different {what}. Use at most {limit}."
                )
        kept = {"attributes": tuple(attributes), "readings": tuple(readings.values())}
        return cls.model_validate(conventions | kept | {"works": tuple(works.values()), "route": route})

    def lacks(self, wanted: "Layout") -> list[str]:
        """What a ledger of this layout does not hold, but `wanted` needs."""
        gaps = [
            f"fleet.{key} = {getattr(wanted, key)!r} (the state has {getattr(self, key)!r})"
            for key in ("id_format", "bucket", "timezone", "max_km_per_day")
            if getattr(self, key) != getattr(wanted, key)
        ]
        if self.format != wanted.format:
            gaps.append(f"record format {wanted.format} (the state has {self.format})")
        gaps += [
            f"the attribute {a.name} as a {a.form}" for a in wanted.attributes if a not in self.attributes
        ]
        readings = {reading.name: reading for reading in self.readings}
        for need in wanted.readings:
            if (held := readings.get(need.name)) is None:
                gaps.append(f"the reading {need.name}")
            elif need.days > held.days:
                gaps.append(f"{need.days:g} days of {need.name} (the state has {held.days:g})")
            elif need.width > held.width:
                gaps.append(f"the spread or slope of {need.name}")
        works = {work.filter: work for work in self.works}
        for work in wanted.works:
            kept = works.get(work.filter)
            if kept is None or work.positions > kept.positions or work.days > self.work_days:
                gaps.append(f"the history of maintenance with {work.filter.describe()}")
        if wanted.route and (self.route is None or wanted.route.days > self.route_days):
            gaps.append(f"{wanted.route_days:g} days of distances")
        return gaps

    @property
    def work_days(self) -> float:
        return max([LATE_DAYS, *(work.days for work in self.works)])

    @property
    def route_days(self) -> float:
        return max(LATE_DAYS, self.route.days if self.route else 0)

    @cached_property
    def reading_columns(self) -> dict[str, int]:
        return {reading.name: column for column, reading in enumerate(self.readings)}

    def attribute_cell(self, need: AttributeNeed) -> int:
        return rec.FIRST_CELL + self.attributes.index(need)

    def reading_cell(self, name: str) -> int:
        return rec.FIRST_CELL + len(self.attributes) + self.reading_columns[name]

    def filter_bit(self, wanted: Filter) -> int:
        return 1 << [work.filter for work in self.works].index(wanted)

    def layout_spec(
        self, remembered: int = REMEMBERED, patience: int = 0, active_span: int = FOREVER
    ) -> rec.Rows:
        """The layout as the kernels read it. `patience` lets events come later than a year."""
        layout_spec = np.zeros(1, LAYOUT_SPEC)
        layout_spec["bucket"] = DAY if self.bucket == "1d" else HOUR
        layout_spec["metres_per_minute"] = self.max_km_per_day * 1000 / (24 * 60)
        layout_spec["work_span"] = max(round(self.work_days * DAY), patience) + DAY
        layout_spec["route_span"] = max(round(self.route_days * DAY), patience) + DAY
        layout_spec["route_filters"] = sum(
            self.filter_bit(work.filter) for work in self.works if work.positions
        )
        layout_spec["keeps_route"] = self.route is not None
        layout_spec["remembered"], layout_spec["active_span"] = remembered, active_span
        layout_spec["attributes"], layout_spec["readings"] = len(self.attributes), len(self.readings)
        layout_spec["reading_span"][0, : len(self.readings)] = [round(r.days * DAY) for r in self.readings]
        layout_spec["month_starts"] = _month_starts(self.timezone)
        return layout_spec

    def blank(self) -> rec.Record:
        """The record of a wagon with no events, before it is given room to grow."""
        fixed = (
            rec.CELL,
            rec.MEMO,
            *[rec.DEDUP_ENTRY] * 3,
            rec.WORD,
            rec.WORD,
            rec.MAINTENANCE_ROW,
            rec.DAILY_RISK,
        )
        widths = [dtype.itemsize for dtype in fixed] + [8 * reading.width for reading in self.readings]
        head = np.zeros(1, rec.HEAD)
        for field in ("clock", "last_time", "work_floor", "route_floor", "seen_floor", "reference_at"):
            head[field] = NEVER
        head["first_time"], head["risk"], head["tables"] = FOREVER, np.nan, len(widths)
        cells = np.zeros(rec.FIRST_CELL + len(self.attributes) + len(self.readings), rec.CELL)
        cells[:] = (NEVER, NEVER, np.nan, 0, np.inf, -np.inf)
        directory = np.zeros(len(widths), rec.TABLE)
        directory["width"] = widths
        directory["offset"] = head.nbytes + directory.nbytes
        directory["count"][rec.CELLS] = len(cells)
        return np.concatenate([part.view(np.uint8) for part in (head, directory, cells)])


@cache
def _month_starts(timezone: str) -> list[int]:
    zone = ZoneInfo(timezone)
    return [to_micros(datetime(FIRST_YEAR + m // 12, m % 12 + 1, 1, tzinfo=zone)) for m in range(_MONTHS)]
