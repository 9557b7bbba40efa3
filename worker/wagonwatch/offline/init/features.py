"""A first set of features for the columns and kinds of work that a folder holds."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from wagonwatch.adapters.files.cells import tidy
from wagonwatch.adapters.files.numbers import Numbers
from wagonwatch.adapters.files.sheet import AmbiguousError
from wagonwatch.adapters.files.times import parse_times
from wagonwatch.core.naming import plain_name
from wagonwatch.offline.init import vocabulary as words
from wagonwatch.offline.init.survey import SurveyedTable

# A feature's name and keys, or a remark on what was left out.
Proposal = tuple[str, dict[str, Any]] | str

_SAMPLE = 5000
_MAX_COLUMNS = 60
_MAX_COMPONENTS = 12
_MAX_CATEGORIES = 100
_WORK = ("preventive", "repair")


def from_register(register: SurveyedTable | None) -> Iterator[Proposal]:
    names = register.further if register else []
    born = next(
        (
            n
            for n in names
            if register and re.search(words.BIRTH, n) and _are_dates(register.words(n, _SAMPLE))
        ),
        None,
    )
    yield "age", {"type": "age"} | ({"attribute": born} if born else {})
    if register is None:
        return
    for name in [name for name in names if name != born][:_MAX_COLUMNS]:
        values = register.words(name, _SAMPLE)
        keys = {"type": "attribute", "attribute": name}
        coded = re.search(words.CODES, name) or values.str.contains(r"^0\d").any()
        if re.search(words.HINDSIGHT, name) and "time" not in register.positions:
            yield f"{name} is left out: its value on the day of the export would give away the future."
        elif values.is_empty():
            yield f"{name} is left out: it is empty."
        elif not coded and _are_numbers(values):
            yield name, keys
        elif not coded and _are_dates(values):
            yield f'{name} is left out. If it is known from the start, use type = "age" for the days since.'
        elif values.n_unique() <= min(_MAX_CATEGORIES, max(len(values) // 2, 10)):
            yield name, keys | {"categorical": True}
        else:
            yield f"{name} is left out: it has too many different values to learn from."


def from_maintenance(orders: SurveyedTable, kinds: list[str], *, distance: bool) -> Iterator[Proposal]:
    for kind in kinds:
        yield f"days_since_{kind}", {"type": "days_since", "kind": [kind]}
        for days in (90, 365):
            yield f"{kind}_count_{days}d", {"type": "count", "kind": [kind], "days": days}
    if not kinds:
        yield "days_since_event", {"type": "days_since"}
        yield "event_count_365d", {"type": "count", "days": 365}
    if not (work := [kind for kind in _WORK if kind in kinds]):
        return
    if distance:
        yield "km_since_work", {"type": "km_since", "kind": work}
    since = "km_since" if distance else "days_since"
    counts = orders.words("component").str.to_lowercase().alias("word").value_counts()
    for component in counts.sort("count", "word", descending=[True, False])["word"].head(_MAX_COMPONENTS):
        name = f"{since}_{plain_name(component) or 'component'}_work"
        yield name, {"type": since, "kind": work, "component": [component]}


def from_telemetry(telemetry: SurveyedTable, *, distance: bool, hourly: bool) -> Iterator[Proposal]:
    if distance:
        yield "km_30d", {"type": "km", "days": 30}
    short, long = (1, 7) if hourly else (7, 30)
    for name in telemetry.further[:_MAX_COLUMNS]:
        if re.search(words.NOT_SENSORS, name) or not _are_numbers(telemetry.words(name, _SAMPLE)):
            yield f"{name} is left out: it does not look like a measurement."
            continue
        for summary, days in (("mean", short), ("max", short), ("slope", long)):
            yield f"{name}_{summary}_{days}d", {"type": summary, "reading": name, "days": days}
    if len(telemetry.further) > _MAX_COLUMNS:
        yield f"Only the first {_MAX_COLUMNS} readings have features."


def is_hourly(telemetry: SurveyedTable) -> bool:
    """Whether a wagon with readings usually reports at least once an hour."""
    cells = telemetry.sheets[0].cells
    if telemetry.lacking or not telemetry.further or cells.is_empty():
        return False
    ids = cells.to_series(telemetry.positions["wagon_id"][0])
    rows = cells.filter(ids.is_in(ids.drop_nulls().head(1).implode())).head(_SAMPLE)
    parts = (tidy(rows.to_series(position), ()) for position in telemetry.positions["time"])
    text = pl.select(pl.concat_str(parts, separator=" ")).to_series()
    with suppress(AmbiguousError):
        gaps = parse_times(text, None, ZoneInfo("UTC")).drop_nulls().unique().sort().diff().drop_nulls()
        return len(gaps) >= 24 and bool((gaps.dt.total_seconds() <= 3600).sum() > len(gaps) / 2)
    return False


def _mostly(good: pl.Series) -> bool:
    return bool(len(good) and good.sum() >= 0.9 * len(good))


def _are_numbers(text: pl.Series) -> bool:
    numbers = Numbers(tidy(text, ()).drop_nulls())
    return _mostly(numbers.with_point.is_not_null() | numbers.with_comma.is_not_null())


def _are_dates(text: pl.Series) -> bool:
    text = tidy(text, ()).drop_nulls()
    try:
        dates = parse_times(text, None, ZoneInfo("UTC"))
    except AmbiguousError:
        return True
    return _mostly(dates.is_not_null() | text.str.contains(r"^(19|20)\d\d(-\d\d)?$"))
