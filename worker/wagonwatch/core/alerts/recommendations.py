"""What to do about a wagon: work orders tried on copies of its record."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from wagonwatch.core.alerts.reasons import Json
from wagonwatch.core.alerts.wording import Wording
from wagonwatch.core.config.fleet import FleetConfig, WorkOrder
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.events.filters import Filter
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.model.risk_model import to_risk
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state import record_list

_MOST_IN_A_SET = 3
_MOST_SETS = 96
_LISTED = 4
# Less than a tenth of a point is no effect.
_LEAST_EFFECT = 0.001
# Orders whose effects are this close, in log-odds, are equally likely to be the right one.
_AS_GOOD = 0.1


class WorkOrderSimulation:
    """Sets of work orders, ready to be applied to any wagon."""

    def __init__(self, scoring: Scoring, sets: Sequence[Sequence[str]]) -> None:
        self.scoring, self.sets = scoring, sets
        names = list(scoring.model.fleet.work_orders)
        self._events = scoring.encoder.work_orders(names)
        steps = [
            (i, names.index(name), name == orders[-1]) for i, orders in enumerate(sets) for name in orders
        ]
        slots, events, scored = np.array(steps, int).reshape(-1, 3).T
        self._steps = make_steps(slots, events, 0, scored)
        done = np.array([sum(1 << names.index(name) for name in orders) for orders in sets], np.int64)
        self._renewed = scoring.specs["renewed_by"] & done[:, None] != 0

    def inputs(self, records: Any, slot: int, as_of: int) -> Floats:
        """The wagon's inputs after each set, were the work done at `as_of`."""
        rows = self._events.rows
        rows["time"] = rows["recorded"] = rows["known"] = self._steps["now"] = as_of
        copies = record_list.copy_records(records, np.full(len(self.sets), slot, np.int64))
        inputs = self.scoring.read(copies, self._steps, self._events).effective
        # A new bearing runs as cool as any other, whatever the old one's readings were.
        return np.where(self._renewed & ~np.isnan(inputs), self.scoring.model.coding.typical, inputs)


def _own_features(fleet: FleetConfig, order: WorkOrder) -> set[str]:
    """Those that tell of the part which the order works on, and not of the wagon as a whole."""
    return {
        name
        for name, feature in fleet.features.items()
        if feature.feed in order.renews
        or (
            isinstance(feature, Filter)
            and (feature.component or feature.code)
            and feature.matches(order.kind, order.component, order.code)
        )
    }


class Recommender:
    def __init__(self, scoring: Scoring, wording: Wording) -> None:
        self.model, self.wording, self.orders = scoring.model, wording, scoring.model.fleet.work_orders
        sets = [s for size in range(2, _MOST_IN_A_SET + 1) for s in combinations(self.orders, size)]
        sets = [(name,) for name in self.orders] + sorted(sets, key=self._cost)[:_MOST_SETS]
        self._trial = WorkOrderSimulation(scoring, sets)
        self._costs = [self._cost(orders) for orders in sets]
        self._members = [frozenset(orders) for orders in sets]
        own = {name: _own_features(self.model.fleet, order) for name, order in self.orders.items()}
        # For each order on one part, the orders that also work on that part. An overhaul is on several.
        self._same_part: dict[int, set[str]] = {}
        for i, name in enumerate(self.orders):
            kin = {other for other in own if own[other] & own[name]}
            if all(own[one] & own[other] for one, other in combinations(kin, 2)):
                self._same_part[i] = kin | {name}

    def actions(self, records: Any, slot: int, as_of: int, risk: float) -> list[Json]:
        """The cheapest set that mends the worst part and clears the alert, dearer ones, then what helps."""
        if not self.orders:
            return []
        log_odds = self.model.log_odds(self._trial.inputs(records, slot, as_of))
        after, clear_at = to_risk(log_odds).tolist(), self.model.card.thresholds.clear_at
        chosen: list[int] = []
        clearing = [i for i, risk_after in enumerate(after) if risk_after < clear_at]
        # Any repair resets "days since the last intervention", but new brakes do not cool a hot bearing.
        needed = self._on_the_worst_part(log_odds)
        clearing.sort(key=lambda i: (self._costs[i], len(self._members[i]), after[i]))
        first = next((place for place, i in enumerate(clearing) if self._members[i] & needed), 0)
        for i in clearing[first:]:
            if not any(self._members[cheaper] < self._members[i] for cheaper in chosen):
                chosen.append(i)
        helping = [i for i in range(len(self.orders)) if clear_at <= after[i] < risk - _LEAST_EFFECT]
        chosen += sorted(helping, key=after.__getitem__)
        alone = dict(zip(self.orders, after, strict=False))
        return [
            self._describe(sorted(self._trial.sets[i], key=alone.__getitem__), after[i], after[i] < clear_at)
            for i in chosen[:_LISTED]
        ]

    def advice(self, actions: list[Json]) -> str | None:
        if actions and actions[0]["clears"]:
            return self.wording.phrases["clears"].format(self.name(actions[0]["work_orders"]))
        return self.wording.phrases["none clears"] if self.orders else None

    def name(self, orders: Sequence[str]) -> str:
        return " + ".join(self.wording.label(self.orders[n].label) or n.replace("_", " ") for n in orders)

    def _cost(self, orders: Sequence[str]) -> float:
        return sum(self.orders[name].cost for name in orders)

    def _on_the_worst_part(self, log_odds: Floats) -> set[str]:
        """The orders that work on the part whose repair lowers the risk most."""
        best = min((log_odds[i] for i in self._same_part), default=0)
        return {name for i, kin in self._same_part.items() if log_odds[i] <= best + _AS_GOOD for name in kin}

    def _describe(self, orders: list[str], risk: float, clears: bool) -> Json:
        cost, words = self._cost(orders), self.wording
        return {
            "work_orders": orders,
            "components": [part for name in orders if (part := self.orders[name].component)],
            "cost": cost,
            "risk": risk,
            "clears": clears,
            "text": words.phrases["action"].format(
                work=self.name(orders), cost=words.number(cost), risk=words.percent(risk)
            ),
        }
