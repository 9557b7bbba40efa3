"""Features from work orders: their kinds, components, codes and details."""

import re

import polars as pl

from wagonwatch.adapters.files.history import MAINTENANCE
from wagonwatch.offline.init import vocabulary
from wagonwatch.offline.init.hindsight import Hindsight
from wagonwatch.offline.init.proposals import (
    PERSONAL,
    Proposals,
    as_numbers,
    has_few_values,
    is_coded,
    is_personal,
    not_dates,
    not_numbers,
)
from wagonwatch.offline.init.trends import WORK_KINDS, Pace, carry_forward, daily_drift, order_pace, steps_of
from wagonwatch_schemas.events import KINDS

# Together they stay within the 63 filters that a fleet may have.
_MAX_COMPONENTS = 10
_MAX_CODES = 8
_MAX_DETAILS = 16


def from_kinds(proposals: Proposals, orders: pl.DataFrame, *, distance: bool) -> None:
    """`distance` says that most wagons report how far they run."""
    present = set(orders["kind"].unique())
    for kind in KINDS:
        if kind in present:
            proposals.add(f"days_since_{kind}", "days_since", kind=[kind])
            for days in (90, 365):
                proposals.add(f"{kind}_count_{days}d", "count", kind=[kind], days=days)
    proposals.add("days_since_visit", "days_since")
    proposals.add("visits_365d", "count", per="visit", days=365)

    work = [kind for kind in WORK_KINDS if kind in present]
    if work and distance:
        proposals.add("km_since_work", "km_since", kind=work)
    since = "km_since" if distance else "days_since"
    worked_on = _commonest(orders.filter(pl.col("kind").is_in(work))["component"], _MAX_COMPONENTS)
    for component in worked_on:
        proposals.add(f"{since}_{component}_work", since, **work_on(orders, component))
    for component in _commonest(orders["component"], _MAX_COMPONENTS):
        proposals.add(f"{component}_visits_730d", "count", component=[component], per="visit", days=730)


def work_on(orders: pl.DataFrame, component: str) -> dict[str, list[str]]:
    """The filter for work that was done on a component."""
    return {"kind": [kind for kind in WORK_KINDS if kind in orders["kind"]], "component": [component]}


def from_codes(proposals: Proposals, orders: pl.DataFrame) -> None:
    codes = orders["code"].drop_nulls()
    if codes.is_empty():
        return
    if has_few_values(codes):
        proposals.add("last_code", "last", detail="code", categorical=True)
    # Dotted codes form a tree, and a branch such as 1.3 has enough events where one leaf has not.
    branches = codes.str.replace(r"^(\w+\.\w+)\..+$", "${1}.*")
    for code in _commonest(branches, _MAX_CODES):
        proposals.add(f"code_{code}_visits_365d", "count", code=[code], per="visit", days=365)


def _commonest(words: pl.Series, limit: int) -> list[str]:
    counts = words.drop_nulls().str.to_lowercase().alias("word").value_counts()
    return counts.sort("count", "word", descending=[True, False])["word"].head(limit).to_list()


def from_details(proposals: Proposals, orders: pl.DataFrame, hindsight: Hindsight) -> Pace | None:
    """Returns the pace, where the orders' odometers give one."""
    names = [name for name in orders.columns if name not in MAINTENANCE]
    if orders["odometer_km"].count():
        names.insert(0, "odometer_km")
    pace = None
    used = 0
    for name in names:
        text = orders[name].cast(pl.String)
        numeric = not is_coded(name, text) and not_numbers(text) is not None
        values = as_numbers(text) if numeric else text
        reason = _unusable(name, text.drop_nulls(), numeric=numeric) or hindsight.suspicion(name, values)
        if reason is None and used == _MAX_DETAILS:
            reason = f"only the first {_MAX_DETAILS} details get features"
        if reason:
            proposals.leave_out("maintenance", name, reason)
            continue
        used += 1
        if name == "odometer_km":
            proposals.add("last_odometer_km", "last", detail=name)
            pace = order_pace(proposals, orders)
        elif numeric:
            _from_number(proposals, name, steps_of(orders, values), pace)
        else:
            proposals.add(f"last_{name}", "last", detail=name, categorical=True)
    return pace


def _from_number(proposals: Proposals, name: str, steps: pl.DataFrame, pace: Pace | None) -> None:
    last = proposals.add(f"last_{name}", "last", detail=name)
    drift = daily_drift(steps)
    if drift is not None:
        # A counter, such as a mileage, runs on after the visit at which it was read.
        age = proposals.add("days_since_visit", "days_since")
        carry_forward(proposals, last, drift, age, pace)
    elif re.search(vocabulary.AMOUNTS, name):
        proposals.add(f"{name}_sum_365d", "sum", detail=name, days=365)


def _unusable(name: str, text: pl.Series, *, numeric: bool) -> str | None:
    if text.is_empty():
        return "it is empty"
    if is_personal(name, text):
        return PERSONAL
    if re.search(vocabulary.IDS, name):
        return "it is an id"
    if numeric:
        strays = not_numbers(text)
        return f"{strays[0]!r} is not a number" if strays else None
    if not is_coded(name, text) and not_dates(text) is not None:
        if re.search(vocabulary.DUE, name):
            return "a due date counts only in the register, on rows with the time from which it held"
        return "it is a date. If the order was entered then, map it to recorded_at"
    if re.search(vocabulary.FREE_TEXT, name) or not has_few_values(text):
        return "it is free text or has too many different values to learn from"
    return None
