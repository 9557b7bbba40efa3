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
        self.scoring = scoring
        self.sets = sets
        names = list(scoring.model.fleet.work_orders)
        self._events = scoring.encoder.work_orders(names)
        # Each set has its own copy of the record, which is scored after the set's last order.
        steps = []
        for copy, orders in enumerate(sets):
            steps += [(copy, names.index(name), name == orders[-1]) for name in orders]
        slots, events, scored = np.array(steps, int).reshape(-1, 3).T
        self._steps = make_steps(slots, events, 0, scored)
        order_bits = np.array([sum(1 << names.index(name) for name in orders) for orders in sets], np.int64)
        # For each set and feature, whether the set renews the part that the feature measures.
        self._renewed = (
            scoring.specs["renewed_by"][: len(scoring.model.fleet.features)] & order_bits[:, None] != 0
        )

    def inputs(self, records: Any, slot: int, as_of: int) -> Floats:
        """The wagon's inputs after each set, were the work done at `as_of`."""
        rows = self._events.rows
        rows["time"] = rows["recorded"] = rows["known"] = self._steps["now"] = as_of
        copies = record_list.copy_records(records, np.full(len(self.sets), slot, np.int64))
        inputs = self.scoring.read(copies, self._steps, self._events).effective
        # A new bearing runs as cool as any other, whatever the old one's readings were.
        return np.where(self._renewed & ~np.isnan(inputs), self.scoring.model.coding.typical, inputs)


def _own_features(fleet: FleetConfig, order: WorkOrder) -> set[str]:
    """The features that describe the part which the order works on, and not the wagon as a whole."""
    return {
        name
        for j, (name, feature) in enumerate(fleet.features.items())
        if any(order.renews_feed(fleet.columns.all[source].feed) for source in fleet.columns.sources[j])
        or (
            isinstance(feature, Filter)
            and (feature.component or feature.code)
            and feature.matches(order.kind, order.component, order.code)
        )
    }


class Recommender:
    def __init__(self, scoring: Scoring, wording: Wording) -> None:
        self.model = scoring.model
        self.wording = wording
        self.orders = scoring.model.fleet.work_orders
        several: list[tuple[str, ...]] = []
        for size in range(2, _MOST_IN_A_SET + 1):
            several += combinations(self.orders, size)
        # Single orders come first, so that set `i` is order `i` alone.
        sets = [(name,) for name in self.orders] + sorted(several, key=self._cost)[:_MOST_SETS]
        self._simulation = WorkOrderSimulation(scoring, sets)
        self._costs = [self._cost(orders) for orders in sets]
        self._members = [frozenset(orders) for orders in sets]
        features = {name: _own_features(self.model.fleet, order) for name, order in self.orders.items()}
        # For each order on one part, the orders that also work on that part. An overhaul is on several.
        self._same_part: dict[int, set[str]] = {}
        for i, name in enumerate(self.orders):
            related = {other for other in features if features[other] & features[name]}
            if all(features[one] & features[other] for one, other in combinations(related, 2)):
                self._same_part[i] = related | {name}

    def actions(self, records: Any, slot: int, as_of: int, risk: float) -> list[Json]:
        """The cheapest set that mends the worst part and clears the alert, dearer ones, then what helps."""
        if not self.orders:
            return []
        log_odds = self.model.log_odds(self._simulation.inputs(records, slot, as_of))
        risks = to_risk(log_odds).tolist()
        clear_at = self.model.card.thresholds.clear_at
        clearing = [i for i, risk_after in enumerate(risks) if risk_after < clear_at]
        clearing.sort(key=lambda i: (self._costs[i], len(self._members[i]), risks[i]))
        # Any repair resets "days since the last intervention", but new brakes do not cool a hot bearing.
        needed = self._on_the_worst_part(log_odds)
        first = next((rank for rank, i in enumerate(clearing) if self._members[i] & needed), 0)
        chosen: list[int] = []
        for i in clearing[first:]:
            if not any(self._members[cheaper] < self._members[i] for cheaper in chosen):
                chosen.append(i)
        helping = [i for i in range(len(self.orders)) if clear_at <= risks[i] < risk - _LEAST_EFFECT]
        chosen += sorted(helping, key=risks.__getitem__)
        risk_alone = dict(zip(self.orders, risks, strict=False))
        actions = []
        for i in chosen[:_LISTED]:
            best_first = sorted(self._simulation.sets[i], key=risk_alone.__getitem__)
            actions.append(self._describe(best_first, risks[i], clears=risks[i] < clear_at))
        return actions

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
        needed: set[str] = set()
        for i, related in self._same_part.items():
            if log_odds[i] <= best + _AS_GOOD:
                needed |= related
        return needed

    def _describe(self, orders: list[str], risk: float, clears: bool) -> Json:
        cost = self._cost(orders)
        components = [self.orders[name].component for name in orders]
        return {
            "work_orders": orders,
            "components": [component for component in components if component],
            "cost": cost,
            "risk": risk,
            "clears": clears,
            "text": self.wording.phrases["action"].format(
                work=self.name(orders), cost=self.wording.number(cost), risk=self.wording.percent(risk)
            ),
        }
