"""What to do about an alert that a rule or a check holds. The model's own advice knows of neither."""

from functools import lru_cache
from typing import Any

from wagonwatch.core.alerts.observation import true_rules
from wagonwatch.core.alerts.reasons import Json
from wagonwatch.core.alerts.recommendations import Recommender
from wagonwatch.core.alerts.state import CHECK, MODEL, Triggers, rule_key
from wagonwatch.core.alerts.work_simulation import WorkOrderSimulation
from wagonwatch.core.model.scoring import Scoring

OrderSet = tuple[str, ...]


def needs_own_advice(triggers: Triggers) -> bool:
    """Whether a rule holds the alert, or the model does not."""
    return MODEL not in triggers or bool(triggers.keys() - {MODEL, CHECK})


class RuleWork:
    def __init__(self, scoring: Scoring, recommender: Recommender) -> None:
        self._model = scoring.model
        self._recommender = recommender
        self._wording = recommender.wording
        self._simulation = lru_cache(maxsize=64)(lambda sets: WorkOrderSimulation(scoring, sets))

    def advise(self, triggers: Triggers, by_model: list[Json], records: Any, slot: int, as_of: int) -> Json:
        """A message's `actions` and `advice`. Each of the model's actions gains the rules' work."""
        phrases = self._wording.phrases
        if triggers.keys() == {CHECK}:
            return {"actions": [], "advice": phrases["check first"]}
        required = self._required(triggers)
        sets: dict[frozenset[str], OrderSet] = {}
        for suggested in [action["work_orders"] for action in by_model] or [[]]:
            if orders := tuple(dict.fromkeys([*required, *suggested])):
                sets.setdefault(frozenset(orders), orders)
        actions = self._try(tuple(sets.values()), MODEL in triggers, records, slot, as_of) if sets else []
        advice = phrases["none clears"] if actions else None
        if required:
            advice = phrases["rule asks for"].format(self._recommender.name(required))
        elif actions and actions[0]["clears"]:
            advice = phrases["clears"].format(self._recommender.name(actions[0]["work_orders"]))
        return {"actions": actions, "advice": advice}

    def _required(self, triggers: Triggers) -> OrderSet:
        rules = self._model.fleet.rules
        orders = (rule.work_order for name, rule in rules.items() if rule_key(name) in triggers)
        return tuple(dict.fromkeys(order for order in orders if order))

    def _try(
        self, sets: tuple[OrderSet, ...], held_by_model: bool, records: Any, slot: int, as_of: int
    ) -> list[Json]:
        """Work clears the alert only if no rule is true after it."""
        fleet = self._model.fleet
        limits = self._model.card.thresholds
        after = self._simulation(sets).inputs(records, slot, as_of).effective
        risks = self._model.risk(after)
        is_low = risks < (limits.clear_at if held_by_model else limits.raise_at)
        clears = is_low & (true_rules(fleet, after) == 0)
        return [
            self._recommender.action(list(orders), float(risks[i]), bool(clears[i]))
            for i, orders in enumerate(sets)
        ]
