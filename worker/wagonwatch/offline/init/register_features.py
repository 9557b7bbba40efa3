"""Features from the register, and the distance or days left to a limit that the data names."""

import re

import polars as pl

from wagonwatch.adapters.files.history import History
from wagonwatch.offline.init import vocabulary
from wagonwatch.offline.init.proposals import (
    PERSONAL,
    Proposals,
    has_few_values,
    is_coded,
    is_personal,
    not_dates,
    not_numbers,
)

_MAX_ATTRIBUTES = 60
# With fewer wagons than this, a value for each is no sign of an id.
_LEAST_FOR_IDS = 50


def from_register(proposals: Proposals, history: History) -> None:
    wagons = history.wagons
    births = (name for name in history.attributes if re.search(vocabulary.BIRTH, name))
    born = next((name for name in births if not_dates(wagons[name]) == []), None)
    if born:
        proposals.add("age", "age", attribute=born)
    else:
        proposals.add("age", "age")
    others = [name for name in history.attributes if name != born]
    for name in others[:_MAX_ATTRIBUTES]:
        reason = _attribute(proposals, name, wagons[name].drop_nulls(), dated=wagons["time"].count() > 0)
        if reason:
            proposals.leave_out("wagons", name, reason)
    for name in others[_MAX_ATTRIBUTES:]:
        proposals.leave_out("wagons", name, f"only the first {_MAX_ATTRIBUTES} attributes get features")


def _attribute(proposals: Proposals, name: str, text: pl.Series, *, dated: bool) -> str | None:
    """Propose its features, or say why there are none. `dated` registers say when each row became true."""
    if text.is_empty():
        return "it is empty"
    if is_personal(name, text):
        return PERSONAL
    if re.search(vocabulary.IDS, name) or _is_running_number(text):
        return "it is an id"
    is_norm = re.search(vocabulary.NORMS, name)
    if not dated and not is_norm and re.search(f"{vocabulary.HINDSIGHT}|{vocabulary.DUE}", name):
        return "its value on the day of the export would give away the future"
    if not is_coded(name, text):
        strays = not_numbers(text)
        if strays is not None:
            return _number(proposals, name, strays)
        strays = not_dates(text)
        if strays is not None:
            return _date(proposals, name, strays, dated=dated)
    if not has_few_values(text):
        return "it has too many different values to learn from"
    proposals.add(name, "attribute", attribute=name, categorical=True)
    return None


def _is_running_number(text: pl.Series) -> bool:
    """Whole numbers that differ for every wagon and lie close together, as serial numbers do."""
    numbers = text.cast(pl.Int64, strict=False)
    if len(text) < _LEAST_FOR_IDS or numbers.null_count() or not numbers.is_unique().all():
        return False
    return bool((numbers.sort().diff() == 1).sum() > len(numbers) / 2)


def _number(proposals: Proposals, name: str, strays: list[str]) -> str | None:
    if strays:
        return f"{strays[0]!r} is not a number"
    proposals.add(name, "attribute", attribute=name)
    return None


def _date(proposals: Proposals, name: str, strays: list[str], *, dated: bool) -> str | None:
    if strays:
        return f"{strays[0]!r} is not a date"
    if not dated:
        return 'it is a date. If it is known from the start, use type = "age" for the days since'
    since = proposals.add(f"days_since_{name}", "age", attribute=name)
    if re.search(vocabulary.DUE, name):
        proposals.add(f"days_to_{name}", "formula", formula=f"0 - {since}")
    return None


def to_limits(proposals: Proposals, history: History) -> None:
    """For each distance that a wagon or an order names as a limit, the km left to it."""
    odometers = [
        name
        for name, keys in proposals.features.items()
        if keys["type"] == "last" and "odometer_km" in (keys.get("reading"), keys.get("detail"))
    ]
    overhauled = "preventive" in history.maintenance["kind"] and "km_30d" in proposals.features
    for name, keys in list(proposals.features.items()):
        column = keys.get("attribute") or keys.get("detail") or ""
        if keys["type"] not in ("attribute", "last") or keys.get("categorical"):
            continue
        if not re.search(vocabulary.KILOMETRES, column):
            continue
        if re.search(vocabulary.INTERVALS, column):
            if overhauled:
                run = proposals.add("km_since_preventive", "km_since", kind=["preventive"])
                proposals.add(f"km_left_of_{column}", "formula", formula=f"{name} - {run}")
        elif odometers and re.search(f"{vocabulary.DUE}|{vocabulary.NORMS}", column):
            proposals.add(f"km_left_to_{column}", "formula", formula=f"{name} - {odometers[0]}")
