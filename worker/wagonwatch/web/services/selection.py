"""Filtering, ordering and counting the open alerts."""

import re
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, StringConstraints

from wagonwatch.adapters.redis.queries.open_alerts import SEVERITIES, STATUSES, OpenAlerts, folded
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError, suggest
from wagonwatch.core.events.batch import Floats
from wagonwatch.web.paging import Position
from wagonwatch_schemas.alerts import Severity

Mask = NDArray[np.bool_]
Pair = Annotated[str, StringConstraints(pattern=r"^[^:]+:", max_length=400)]

_EVN_DIGITS = 12
_FACET_VALUES = 200
# Puts an alert with no avoidable cost after all that have one.
_LAST = -1e300


class Choice(BaseModel):
    q: str = Field("", max_length=200, description="Part of a wagon id, however it is spaced or punctuated.")
    status: list[Literal["open", "acknowledged", "shelved"]] = Field([], description="By default, all.")
    severity: Severity | None = None
    attribute: list[Pair] = Field(
        [], max_length=100, description="As `depot:Lyon`. Values of one attribute are alternatives."
    )
    order: Literal["urgency", "risk", "avoidable_cost"] = "urgency"
    slots: int | None = Field(None, ge=1, le=1000, description="Plan for this many workshop slots.")


class Plan(BaseModel):
    """The first alerts that are not shelved. The figures are the model's estimates."""

    wagons: int
    expected_failures: float = Field(description="Among these wagons, within the horizon, with no work done.")
    failures_avoided: float | None = Field(description="By the suggested work. Null with no work orders.")
    work_cost: float | None
    avoidable_cost: float | None


class Counts(BaseModel):
    """Over all open alerts, whatever the filters."""

    status: dict[str, int]
    severity: dict[str, int]
    expected_failures: float


def search_key(fleet: FleetConfig, typed: str) -> str:
    """A vehicle number is often written with its keeper's mark and its type, which may hold digits."""
    if fleet.conventions.id_format not in ("evn", "evn11"):
        return typed
    digits = re.sub(r"[^0-9]", "", typed)
    return digits[:_EVN_DIGITS] or typed


def split_pair(pair: str, attributes: list[str]) -> tuple[str, str]:
    name, _, value = pair.partition(":")
    if name not in attributes:
        remedy = (
            suggest(name, attributes) if attributes else "List some under fleet.attributes in fleet.toml."
        )
        raise UserError(f"{name!r} is not an attribute of this fleet. {remedy}")
    return name, value


def avoidable_costs(fleet: FleetConfig, risk: Floats, risk_after: Floats, cost: Floats) -> Floats:
    """The expected cost of failure that the suggested work removes, less its own. NaN where unknown."""
    miss = fleet.alerts.miss_cost or np.nan
    visit = fleet.alerts.visit_cost or np.nan
    return (risk - risk_after) * miss - cost if fleet.order_costs else risk * miss - visit


class Selection:
    """The open alerts that pass a request's filters, in its order.

    Use it before the next `await`, after which the columns of `alerts` may have changed.
    """

    def __init__(self, alerts: OpenAlerts, fleet: FleetConfig, choice: Choice) -> None:
        self.alerts = alerts
        self.fleet = fleet
        self.choice = choice
        if choice.order == "avoidable_cost" and not fleet.alerts.miss_cost:
            raise UserError("To order by cost, set miss_cost and visit_cost under [alerts] in fleet.toml.")
        self.used = alerts.used
        self._base = self.used.copy()
        if choice.status:
            self._base &= np.array([status in choice.status for status in STATUSES])[alerts.states["status"]]
        if choice.severity:
            self._base &= alerts.states["severity"] == SEVERITIES.index(choice.severity)
        part = search_key(fleet, choice.q.strip())
        if part:
            self._base &= alerts.containing(part) if folded(part) else self._holding(part)
        self._by_attribute: dict[str, Mask] = {}
        for name, value in (split_pair(pair, list(alerts.codes)) for pair in choice.attribute):
            matches = alerts.attributes[name] == alerts.codes[name].get(value, -1)
            self._by_attribute[name] = matches | self._by_attribute.get(name, False)
        self.chosen = self._without(None)
        if choice.order == "avoidable_cost":
            self._keys = np.fmax(self._avoidable_costs(alerts.numbers), _LAST)
        else:
            self._keys = alerts.numbers[choice.order]

    def page(self, limit: int, after: Position | None = None) -> list[Position]:
        return [(key, wagon_id) for key, wagon_id, _ in self._first(self.chosen, limit, after)]

    def plan(self) -> tuple[list[str], Plan | None]:
        if not self.choice.slots:
            return [], None
        unshelved = self.chosen & (self.alerts.states["status"] != STATUSES.index("shelved"))
        first = self._first(unshelved, self.choice.slots, None)
        slots = [slot for _, _, slot in first]
        numbers = {name: column[slots] for name, column in self.alerts.numbers.items()}
        priced = self.fleet.alerts.miss_cost
        worked = self.fleet.order_costs
        return [wagon_id for _, wagon_id, _ in first], Plan(
            wagons=len(first),
            expected_failures=numbers["risk"].sum(),
            failures_avoided=np.nansum(numbers["risk"] - numbers["risk_after"]) if worked else None,
            work_cost=np.nansum(numbers["cost"]) if worked else None,
            avoidable_cost=np.nansum(self._avoidable_costs(numbers)) if priced else None,
        )

    def counts(self) -> Counts:
        def tally(column: str, names: tuple[str, ...]) -> dict[str, int]:
            states = self.alerts.states[column]
            return {name: int(np.count_nonzero(self.used & (states == i))) for i, name in enumerate(names)}

        return Counts(
            status=tally("status", tuple(status for status in STATUSES if status != "resolved")),
            severity=tally("severity", SEVERITIES),
            expected_failures=self.alerts.numbers["risk"][self.used].sum(),
        )

    def facets(self) -> dict[str, dict[str, int]]:
        """Each attribute's commonest values among the alerts that pass the other filters."""
        facets = {}
        for name, codes in self.alerts.codes.items():
            counts = np.bincount(self.alerts.attributes[name][self._without(name)])
            values = list(codes)
            common = np.argsort(-counts, kind="stable")[:_FACET_VALUES]
            facets[name] = dict(sorted((values[code], int(counts[code])) for code in common if counts[code]))
        return facets

    def _avoidable_costs(self, numbers: dict[str, Floats]) -> Floats:
        return avoidable_costs(self.fleet, numbers["risk"], numbers["risk_after"], numbers["cost"])

    def _without(self, skipped: str | None) -> Mask:
        """The alerts that pass every filter but the one on the attribute `skipped`."""
        masks = [mask for name, mask in self._by_attribute.items() if name != skipped]
        return np.logical_and.reduce([self._base, *masks])  # type: ignore[no-any-return]

    def _holding(self, marks: str) -> Mask:
        """For a search that is all punctuation."""
        found = np.zeros(len(self.used), bool)
        found[: len(self.alerts.wagon_ids)] = [marks in wagon_id for wagon_id in self.alerts.wagon_ids]
        return found

    def _first(self, among: Mask, limit: int, after: Position | None) -> list[tuple[float, str, int]]:
        """Keys, wagon ids and slots, highest first."""
        keys = self._keys
        ids = self.alerts.wagon_ids
        if after:
            last_key, last_id = after
            tied = [slot for slot in np.flatnonzero(among & (keys == last_key)) if ids[slot] < last_id]
            among = among & (keys < last_key)
            among[tied] = True
        slots = np.flatnonzero(among)
        if len(slots) > limit:
            slots = slots[keys[slots] >= np.partition(keys[slots], -limit)[-limit]]
        rows = zip(keys[slots].tolist(), [ids[slot] for slot in slots.tolist()], slots.tolist(), strict=True)
        return sorted(rows, reverse=True)[:limit]
