"""What to do about an alert that a rule or a check holds. The model's own advice knows of neither."""

from wagonwatch.core.alerts.observation import Observations
from wagonwatch.core.alerts.reasons import Json
from wagonwatch.core.alerts.recommendations import LISTED, Recommender
from wagonwatch.core.alerts.state import MODEL, Triggers, checks_in, rule_key
from wagonwatch.core.alerts.work_simulation import OrderSet, ScoredWagon, Trial
from wagonwatch.core.features.quality import SOUND
from wagonwatch.core.model.scoring import Scoring


def needs_own_advice(triggers: Triggers) -> bool:
    """Whether a rule holds the alert, or the model does not."""
    return MODEL not in triggers or len(triggers) > 1 + len(checks_in(triggers))


class RuleWork:
    def __init__(self, scoring: Scoring, recommender: Recommender) -> None:
        self._scoring = scoring
        self._model = scoring.model
        self._scope = recommender.scope
        self._recommender = recommender
        self._wording = recommender.wording

    def advise(self, triggers: Triggers, by_model: list[Json], wagon: ScoredWagon) -> Json:
        """A message's `actions` and `advice`. Each of the model's actions gains the rules' work."""
        phrases = self._wording.phrases
        if len(checks_in(triggers)) == len(triggers):
            return self._for_a_check(wagon)
        done = self._recommender.just_done(wagon)
        required = tuple(name for name in self._required(triggers) if name not in done)
        sets = {frozenset(required): required}
        for action in by_model:
            orders = self._scope.without_needless([*required, *action["work_orders"]])
            sets.setdefault(frozenset(orders), orders)
        actions = self._try(tuple(filter(None, sets.values())), MODEL in triggers, wagon)
        if required and actions[0]["clears"]:
            actions = actions[:1]
        actions.sort(key=lambda action: not action["clears"])
        advice = phrases["none clears"] if actions else None
        if required:
            advice = phrases["rule asks for"].format(self._recommender.name(required))
        elif actions and actions[0]["clears"]:
            advice = phrases["clears"].format(self._recommender.name(actions[0]["work_orders"]))
        return {"actions": actions[:LISTED], "advice": advice}

    def _for_a_check(self, wagon: ScoredWagon) -> Json:
        """A lone reading calls for no work. Readings that are believed call for the cheapest renewal."""
        inputs = wagon.scored.inputs
        costs = self._model.fleet.order_costs
        is_believed = inputs.unfamiliar[wagon.row] & (inputs.doubts[wagon.row] == SOUND)
        renewing = self._recommender.renewing(is_believed) - self._recommender.just_done(wagon)
        cheapest_first = sorted(renewing & costs.keys(), key=lambda name: (costs[name], name))
        tried = self._try(tuple((name,) for name in cheapest_first), False, wagon)
        actions = [action for action in tried if action["clears"]][:1]
        phrases = self._wording.phrases
        if not actions:
            return {"actions": [], "advice": phrases["check first"]}
        work = self._recommender.name(actions[0]["work_orders"])
        return {"actions": actions, "advice": phrases["check, then work"].format(work)}

    def _required(self, triggers: Triggers) -> OrderSet:
        rules = self._model.fleet.rules
        orders = (rule.work_order for name, rule in rules.items() if rule_key(name) in triggers)
        return self._scope.without_needless([order for order in orders if order])

    def _try(self, sets: tuple[OrderSet, ...], held_by_model: bool, wagon: ScoredWagon) -> list[Json]:
        """Work clears the alert only if no rule is true after it, and nothing is left to check."""
        if not sets:
            return []
        limits = self._model.card.thresholds
        after = Observations(self._scoring, self._recommender.simulation.score([Trial(wagon, sets)]))
        holds = after.could_raise(limits.clear_at if held_by_model else limits.raise_at)
        if after.doubted_risk is not None:
            holds |= after.doubted_risk >= limits.clear_at
        return [
            self._recommender.action(list(orders), float(after.risk[i]), not holds[i])
            for i, orders in enumerate(sets)
        ]
