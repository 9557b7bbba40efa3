"""What to do about a wagon: the sets of work orders in which every order earns its place."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from wagonwatch.core.alerts.order_scope import OrderScope
from wagonwatch.core.alerts.reasons import Json
from wagonwatch.core.alerts.wording import Wording
from wagonwatch.core.alerts.work_simulation import WorkOrderSimulation
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.card import sigmoid
from wagonwatch.core.model.scoring import ScoredBatch, Scoring
from wagonwatch.core.state import record_list

Orders = frozenset[str]

_MOST_IN_A_SET = 3
_MOST_SETS = 96
_LISTED = 4
# A smaller difference in log-odds is no effect: about a tenth of the risk.
_LEAST_EFFECT = 0.1
_NO_WORK: Orders = frozenset()


class Recommendation(NamedTuple):
    actions: list[Json]
    advice: str | None


class _Outcome(NamedTuple):
    """The wagon after some work."""

    log_odds: float
    # Whether nothing would hold its alert open.
    clears: bool


class Recommender:
    def __init__(self, scoring: Scoring, wording: Wording) -> None:
        self.scoring = scoring
        self.model = scoring.model
        self.wording = wording
        self.orders = scoring.model.fleet.work_orders
        self._scope = OrderScope(self.model.fleet, list(self.model.card.parts))
        several: list[tuple[str, ...]] = []
        for size in range(2, _MOST_IN_A_SET + 1):
            several += combinations(self.orders, size)
        # Single orders come first, so that set `i` is order `i` alone. No set is cheaper than a part of it,
        # so those parts are all tried too.
        sets = [(name,) for name in self.orders] + sorted(several, key=self._cost)[:_MOST_SETS]
        self._simulation = WorkOrderSimulation(scoring, sets)
        self._sets = [frozenset(orders) for orders in sets]
        self._costs = {frozenset(orders): self._cost(orders) for orders in sets}
        renewed_by = scoring.specs["renewed_by"][: len(self.model.fleet.features)]
        # For each order and feature, whether the order renews the part that the feature measures.
        self._renewed = renewed_by >> np.arange(len(self.orders))[:, None] & 1 != 0

    def recommend(
        self, records: Any, slot: int, scored: ScoredBatch, row: int, parts: list[Json]
    ) -> Recommendation:
        """For the wagon of `scored`'s `row`. `parts` are those that its message names."""
        if not self.orders:
            return Recommendation([], None)
        phrases = self.wording.phrases
        clear_at = self.model.card.thresholds.clear_at
        log_odds = float(scored.effective_log_odds[row])
        if sigmoid(log_odds) < clear_at:
            in_doubt = sigmoid(float(scored.unconfirmed_log_odds[row])) >= clear_at
            return Recommendation([], phrases["check first" if in_doubt else "nothing needed"])

        as_of = int(scored.inputs.scores[row]["as_of"])
        outcomes, inputs = self._try_all(records, slot, as_of, scored.inputs.effective[row])
        outcomes[_NO_WORK] = _Outcome(log_odds, clears=False)
        if parts and any(self._scope.on_component.values()):
            needed, allowed = self._on_the_named_parts(parts)
        else:
            needed = self._on_the_worst_part(inputs)
            allowed = set(self.orders)
        allowed -= self._scope.just_done(record_list.fetch(records, slot), as_of)
        useful = [orders for orders in self._sets if orders <= allowed and _all_earn(orders, outcomes)]
        actions = [self._describe(orders, outcomes) for orders in self._choose(useful, needed, outcomes)]
        if actions and actions[0]["clears"]:
            return Recommendation(actions, phrases["clears"].format(self.name(actions[0]["work_orders"])))
        return Recommendation(actions, phrases["none clears"])

    def name(self, orders: Sequence[str]) -> str:
        return " + ".join(self.wording.label(self.orders[n].label) or n.replace("_", " ") for n in orders)

    def _cost(self, orders: Sequence[str]) -> float:
        return sum(self.orders[name].cost for name in orders)

    def _try_all(
        self, records: Any, slot: int, as_of: int, present: Floats
    ) -> tuple[dict[Orders, _Outcome], Floats]:
        """The outcome of each set, and the inputs after it."""
        inputs = self._simulation.inputs(records, slot, as_of, present)
        log_odds = self.model.log_odds(inputs.effective)
        highest = np.maximum(log_odds, self.scoring.unconfirmed_log_odds(inputs, log_odds))
        clears = [sigmoid(one) < self.model.card.thresholds.clear_at for one in highest.tolist()]
        outcomes = map(_Outcome, log_odds.tolist(), clears)
        return dict(zip(self._sets, outcomes, strict=True)), inputs.effective

    def _on_the_named_parts(self, parts: list[Json]) -> tuple[set[str], set[str]]:
        """The orders on the part at highest risk, and those on it or any part worse than usual."""
        on_component = self._scope.on_component
        needed = on_component[parts[0]["component"]]
        worn = (on_component[part["component"]] for part in parts if part["risk"] > part["fleet_risk"])
        return needed, needed.union(*worn)

    def _on_the_worst_part(self, inputs: Floats) -> set[str]:
        """With no risk by part: the orders on the part that would lower the risk most, were it as usual."""
        if not self._scope.narrow:
            return set(self.orders)
        as_usual = np.where(self._renewed, self.model.coding.typical, inputs[: len(self.orders)])
        log_odds = dict(zip(self.orders, self.model.log_odds(as_usual).tolist(), strict=True))
        best = min(log_odds[name] for name in self._scope.narrow)
        worst_parts = (name for name in self._scope.narrow if log_odds[name] <= best + _LEAST_EFFECT)
        return set().union(*(self._scope.related[name] for name in worst_parts))

    def _choose(
        self, useful: list[Orders], needed: set[str], outcomes: dict[Orders, _Outcome]
    ) -> list[Orders]:
        """The sets that clear, cheapest first, and then the single orders that help, best first."""
        # Any repair resets "days since the last intervention", but new brakes do not cool a hot bearing.
        useful = [orders for orders in useful if orders & needed]
        clearing = [orders for orders in useful if outcomes[orders].clears]
        clearing.sort(key=lambda orders: (self._costs[orders], len(orders), outcomes[orders].log_odds))
        helping = [orders for orders in useful if len(orders) == 1 and not outcomes[orders].clears]
        helping.sort(key=lambda orders: outcomes[orders].log_odds)
        chosen: list[Orders] = []
        for orders in clearing + helping:
            if not any(self._is_better(other, orders, outcomes) for other in chosen):
                chosen.append(orders)
        return chosen[:_LISTED]

    def _is_better(self, one: Orders, other: Orders, outcomes: dict[Orders, _Outcome]) -> bool:
        """It costs no more and does clearly more, as the worn wheelset's order does beside a sound one's."""
        does_more = outcomes[one].log_odds <= outcomes[other].log_odds - _LEAST_EFFECT
        return does_more and self._costs[one] <= self._costs[other]

    def _describe(self, orders: Orders, outcomes: dict[Orders, _Outcome]) -> Json:
        names = [name for name in self.orders if name in orders]
        names.sort(key=lambda name: outcomes[frozenset([name])].log_odds)
        return self.action(names, sigmoid(outcomes[orders].log_odds), outcomes[orders].clears)

    def action(self, names: list[str], risk: float, clears: bool) -> Json:
        cost = self._cost(names)
        components = [self.orders[name].component for name in names]
        return {
            "work_orders": names,
            "components": [component for component in components if component],
            "cost": cost,
            "risk": risk,
            "clears": clears,
            "text": self.wording.phrases["action"].format(
                work=self.name(names), cost=self.wording.number(cost), risk=self.wording.percent(risk)
            ),
        }


def _all_earn(orders: Orders, outcomes: dict[Orders, _Outcome]) -> bool:
    """Whether the set would do clearly less without any one of its orders, and would not clear."""
    whole = outcomes[orders]
    without_one = (outcomes[orders - {name}] for name in orders)
    return all(not rest.clears and rest.log_odds - whole.log_odds >= _LEAST_EFFECT for rest in without_one)
