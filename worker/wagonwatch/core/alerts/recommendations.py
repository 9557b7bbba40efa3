"""What to do about a wagon: the sets of work orders in which every order earns its place."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.alerts.observation import Observations
from wagonwatch.core.alerts.order_scope import OrderScope
from wagonwatch.core.alerts.reasons import Json
from wagonwatch.core.alerts.wording import Wording
from wagonwatch.core.alerts.work_simulation import (
    OrderSet,
    ScoredWagon,
    Trial,
    WorkOrderSimulation,
    within_memory,
)
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.card import sigmoid
from wagonwatch.core.model.scoring import Scoring

Orders = frozenset[str]

_MOST_IN_A_SET = 3
# Dearer sets are tried only until the cheapest that clears is known. Eight orders make fewer sets than this.
_SETS_AT_ONCE = 96
LISTED = 4
# A smaller difference in log-odds is no effect: about a tenth of the risk.
_LEAST_EFFECT = 0.1
_NO_WORK: Orders = frozenset()


class Recommendation(NamedTuple):
    actions: list[Json]
    advice: str | None


class _Outcome(NamedTuple):
    """The wagon after some work."""

    log_odds: float
    # Whether neither the model nor a check would hold its alert open. `rule_work.py` sees to the rules.
    clears: bool


class Recommender:
    def __init__(self, scoring: Scoring, wording: Wording) -> None:
        self.scoring = scoring
        self.model = scoring.model
        self.wording = wording
        self.orders = scoring.model.fleet.work_orders
        self._order_costs = scoring.model.fleet.order_costs
        self.scope = OrderScope(self.model.fleet, list(self.model.card.parts))
        several: list[tuple[str, ...]] = []
        for size in range(2, _MOST_IN_A_SET + 1):
            several += combinations(self._order_costs, size)
        # Single orders come first, so that set `i` is order `i` alone. No set is cheaper than a part of it,
        # so those parts are tried before it.
        sets = [(name,) for name in self.orders] + sorted(several, key=self._cost)
        self.simulation = WorkOrderSimulation(scoring)
        self._sets = tuple(sets)
        self._sets_within = lru_cache(maxsize=256)(self._select_sets)
        priced = (orders for orders in sets if self._order_costs.keys() >= set(orders))
        self._costs = {frozenset(orders): self._cost(orders) for orders in priced}
        renewed_by = scoring.specs["renewed_by"][: len(self.model.fleet.features)]
        # For each order and feature, whether the order renews the part that the feature measures.
        self._renewed = renewed_by >> np.arange(len(self.orders))[:, None] & 1 != 0

    def recommend(self, wagons: Sequence[ScoredWagon], parts: Sequence[list[Json]]) -> list[Recommendation]:
        """What would lower the model's risk for each wagon, given the `parts` that its message names."""
        found = [self._without_trying(wagon) for wagon in wagons]
        untried = {i: self._worth_trying(parts[i]) for i, known in enumerate(found) if known is None}
        outcomes: dict[int, dict[Orders, _Outcome]] = {i: {} for i in untried}
        first_inputs: dict[int, Floats] = {}
        can_clear: set[int] = set()
        while untried:
            trials = [Trial(wagons[i], sets[:_SETS_AT_ONCE]) for i, sets in untried.items()]
            for i, (tried, inputs) in zip(list(untried), self._try_all(trials), strict=True):
                outcomes[i] |= tried
                first_inputs.setdefault(i, inputs)
                rest = untried[i] = untried[i][_SETS_AT_ONCE:]
                if any(outcome.clears for outcome in tried.values()):
                    can_clear.add(i)
                if rest and i not in can_clear:
                    continue
                best = self._from_outcomes(wagons[i], parts[i], outcomes[i], first_inputs[i])
                prices = (action["cost"] for action in best.actions if action["clears"])
                if not rest or min(prices, default=np.inf) <= self._cost(rest[0]):
                    found[i] = best
                    del untried[i]
                    del outcomes[i]
        return [recommendation for recommendation in found if recommendation]

    def _without_trying(self, wagon: ScoredWagon) -> Recommendation | None:
        """None if the wagon needs work, and the fleet has orders to choose from."""
        if not self._order_costs:
            return Recommendation([], None)
        clear_at = self.model.card.thresholds.clear_at
        if sigmoid(float(wagon.scored.effective_log_odds[wagon.row])) >= clear_at:
            return None
        in_doubt = sigmoid(float(wagon.scored.unconfirmed_log_odds[wagon.row])) >= clear_at
        return Recommendation([], self.wording.phrases["check first" if in_doubt else "nothing needed"])

    def _goes_by_parts(self, parts: list[Json]) -> bool:
        return bool(parts) and any(self.scope.on_component.values())

    def _worth_trying(self, parts: list[Json]) -> tuple[OrderSet, ...]:
        if not self._goes_by_parts(parts):
            return self._sets
        _needed, allowed = self._on_the_named_parts(parts)
        return self._sets_within(frozenset(allowed))

    def _select_sets(self, allowed: Orders) -> tuple[OrderSet, ...]:
        return tuple(orders for orders in self._sets if allowed.issuperset(orders))

    def _try_all(self, trials: list[Trial]) -> Iterator[tuple[dict[Orders, _Outcome], Floats]]:
        """For each trial, the outcome of each set and of no work, and the inputs after each set."""
        for group in within_memory(trials):
            yield from self._try_together(group)

    def _try_together(self, trials: list[Trial]) -> Iterator[tuple[dict[Orders, _Outcome], Floats]]:
        scored = self.simulation.score(trials)
        after = Observations(self.scoring, scored)
        highest = after.risk if after.doubted_risk is None else np.maximum(after.risk, after.doubted_risk)
        clears = highest < self.model.card.thresholds.clear_at
        if after.doubted_rules is not None:
            clears &= after.doubted_rules == 0
        outcomes = list(map(_Outcome, scored.effective_log_odds.tolist(), clears.tolist()))
        start = 0
        for wagon, sets in trials:
            end = start + len(sets)
            own = dict(zip(map(frozenset, sets), outcomes[start:end], strict=True))
            own[_NO_WORK] = _Outcome(float(wagon.scored.effective_log_odds[wagon.row]), clears=False)
            yield own, scored.inputs.effective[start:end]
            start = end

    def _from_outcomes(
        self, wagon: ScoredWagon, parts: list[Json], outcomes: dict[Orders, _Outcome], inputs: Floats
    ) -> Recommendation:
        phrases = self.wording.phrases
        if self._goes_by_parts(parts):
            needed, allowed = self._on_the_named_parts(parts)
        else:
            needed = self._on_the_worst_part(inputs)
            allowed = set(self.orders)
        allowed -= self.just_done(wagon)
        priced = (orders for orders in outcomes if orders in self._costs)
        useful = [orders for orders in priced if orders <= allowed and _all_earn(orders, outcomes)]
        chosen = self._choose(useful, needed, outcomes)
        actions = [self._describe(orders, needed, outcomes) for orders in chosen]
        if actions and actions[0]["clears"]:
            return Recommendation(actions, phrases["clears"].format(self.name(actions[0]["work_orders"])))
        if parts and not needed & allowed & self._order_costs.keys():
            part = self.wording.name(parts[0]["component"])
            return Recommendation(actions, phrases["none for part"].format(part))
        return Recommendation(actions, phrases["none clears"])

    def just_done(self, wagon: ScoredWagon) -> set[str]:
        return self.scope.just_done(wagon.record, wagon.as_of)

    def renewing(self, features: NDArray[np.bool_]) -> set[str]:
        """The orders that renew a reading behind any of these features."""
        columns = self.model.fleet.columns
        feeds = {columns.all[source].feed for j in np.flatnonzero(features) for source in columns.sources[j]}
        return {name for name, order in self.orders.items() if any(map(order.renews_feed, feeds))}

    def name(self, orders: Sequence[str]) -> str:
        return " + ".join(self.wording.label(self.orders[n].label) or n.replace("_", " ") for n in orders)

    def _cost(self, orders: Sequence[str]) -> float:
        return sum(self._order_costs[name] for name in orders)

    def _on_the_named_parts(self, parts: list[Json]) -> tuple[set[str], set[str]]:
        """The orders on the part at highest risk, and those on it or any part worse than usual."""
        on_component = self.scope.on_component
        needed = on_component[parts[0]["component"]]
        worn = (on_component[part["component"]] for part in parts if part["risk"] > part["fleet_risk"])
        return needed, needed.union(*worn)

    def _on_the_worst_part(self, inputs: Floats) -> set[str]:
        """With no risk by part: the orders on the part that would lower the risk most, were it as usual."""
        if not self.scope.narrow:
            return set(self.orders)
        as_usual = np.where(self._renewed, self.model.coding.typical, inputs[: len(self.orders)])
        log_odds = dict(zip(self.orders, self.model.log_odds(as_usual).tolist(), strict=True))
        best = min(log_odds[name] for name in self.scope.narrow)
        worst_parts = (name for name in self.scope.narrow if log_odds[name] <= best + _LEAST_EFFECT)
        return set().union(*(self.scope.related[name] for name in worst_parts))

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
        return chosen[:LISTED]

    def _is_better(self, one: Orders, other: Orders, outcomes: dict[Orders, _Outcome]) -> bool:
        """It costs no more and does clearly more, as the worn wheelset's order does beside a sound one's."""
        does_more = outcomes[one].log_odds <= outcomes[other].log_odds - _LEAST_EFFECT
        return does_more and self._costs[one] <= self._costs[other]

    def _describe(self, orders: Orders, needed: set[str], outcomes: dict[Orders, _Outcome]) -> Json:
        """The work on the part that the alert names comes first, and then what helps most."""
        names = [name for name in self.orders if name in orders]
        names.sort(key=lambda name: (name not in needed, outcomes[frozenset([name])].log_odds))
        return self.action(names, sigmoid(outcomes[orders].log_odds), outcomes[orders].clears)

    def action(self, names: list[str], risk: float, clears: bool) -> Json:
        cost = self._cost(names)
        components = [self.orders[name].component for name in names]
        phrase = "action with no risk" if self.model.card.kind == "rules" else "action"
        return {
            "work_orders": names,
            "components": [component for component in components if component],
            "cost": cost,
            "risk": risk,
            "clears": clears,
            "text": self.wording.phrases[phrase].format(
                work=self.name(names), cost=self.wording.number(cost), risk=self.wording.percent(risk)
            ),
        }


def _all_earn(orders: Orders, outcomes: dict[Orders, _Outcome]) -> bool:
    """Whether the set would do clearly less without any one of its orders, and would not clear."""
    whole = outcomes[orders]
    without_one = (outcomes[orders - {name}] for name in orders)
    return all(not rest.clears and rest.log_odds - whole.log_odds >= _LEAST_EFFECT for rest in without_one)
