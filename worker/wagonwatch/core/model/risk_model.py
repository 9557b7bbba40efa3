"""A calibrated model of failure risk, with its features and its explanations."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Protocol

import numpy as np

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.features.compile import compile_specs
from wagonwatch.core.features.types.sensors import Last
from wagonwatch.core.model.card import FurtherCard, ModelCard
from wagonwatch.core.model.coding import Coding
from wagonwatch.core.model.rule_limits import limits_on_readings
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.plausibility import ranges_in_other_units
from wagonwatch.core.state.record import Rows
from wagonwatch.core.times import DAY

_TOLERANCE = 1e-7


class Scorer(Protocol):
    """A kind of model. A row's results must not depend on the batch that it is in."""

    @property
    def base_value(self) -> float: ...

    def log_odds(self, columns: Floats, /) -> Floats: ...

    def explain(self, columns: Floats, /) -> Floats:
        """A contribution for each column, then the base value."""


def to_risk(log_odds: Floats) -> Floats:
    risk: Floats = 1 / (1 + np.exp(np.minimum(-log_odds, 700)))
    return risk


class RiskModel:
    """`values` has the features in the order of `fleet.toml`, and categories as their keys.

    `open_further` gives the scorer of a part or a horizon from its prefix, when that is first needed.
    """

    def __init__(
        self,
        model_id: str,
        fleet: FleetConfig,
        card: ModelCard,
        scorer: Scorer,
        open_further: Callable[[str], Scorer] | None = None,
    ) -> None:
        self.model_id = model_id
        self.fleet = fleet
        self.card = card
        self.scorer = scorer
        self._open_further = open_further
        self.coding = Coding(fleet, card.inputs)
        self.base_log_odds = card.calibration.slope * scorer.base_value + card.calibration.intercept

    def log_odds(self, values: Floats) -> Floats:
        line = self.card.calibration
        return line.slope * self.scorer.log_odds(self.coding.encode(values)) + line.intercept

    def risk(self, values: Floats) -> Floats:
        return to_risk(self.log_odds(values))

    def explain(self, values: Floats, log_odds: Floats | None = None) -> Floats:
        """Each feature's contribution. Given the rows' `log_odds`, it checks that they add up."""
        contributions = np.zeros(values.shape)
        explained = self.scorer.explain(self.coding.encode(values))
        contributions[:, self.coding.columns] = self.card.calibration.slope * explained[:, :-1]
        if log_odds is not None:
            self.check(contributions, log_odds)
        return contributions

    def check(self, contributions: Floats, log_odds: Floats) -> None:
        gap = np.abs(contributions.sum(axis=-1) + self.base_log_odds - log_odds).max(initial=0)
        if not gap <= _TOLERANCE:
            raise ArithmeticError(f"an explanation of model {self.model_id} misses its score by {gap}")

    def extend_memos(self, memos: Sequence[str]) -> list[str]:
        """A record keeps a row of values for each feature and reading, which outlasts a change of model."""
        streaks = [feature.streak_name for feature in self.fleet.columns.all if isinstance(feature, Last)]
        return list(dict.fromkeys([*memos, *self.fleet.definitions, *streaks]))

    def require_learnt(self, job: str) -> None:
        """Refuse a model of rules alone. `job` is what cannot be done, as in "explain"."""
        if self.card.kind == "rules":
            raise UserError(
                f"Model {self.model_id} has rules alone and estimates no risk, so there is nothing to {job}. "
                "`wagonwatch replay` shows the alerts that its rules raise."
            )

    @cached_property
    def parts(self) -> dict[str, "RiskModel"]:
        """By component, the model of its failures within the same horizon. It takes the same `values`."""
        return {component: self._further(card) for component, card in self.card.parts.items()}

    def explain_parts(self, values: Floats) -> tuple[Floats, Floats]:
        """For each part, the rows' log-odds and their contributions: quicker than asking each part."""
        columns = self.coding.encode(values)
        log_odds = np.empty((len(self.parts), len(values)))
        contributions = np.zeros((len(self.parts), *values.shape))
        for k, part in enumerate(self.parts.values()):
            line = part.card.calibration
            log_odds[k] = line.slope * part.scorer.log_odds(columns) + line.intercept
            contributions[k][:, self.coding.columns] = line.slope * part.scorer.explain(columns)[:, :-1]
        bases = np.array([[part.base_log_odds] for part in self.parts.values()])
        self.check(contributions, log_odds - bases + self.base_log_odds)
        return log_odds, contributions

    @cached_property
    def outlook_days(self) -> list[float]:
        """Every horizon, the label's included, from the shortest to the longest."""
        return sorted([self.fleet.label.horizon_days, *self.card.outlook])

    def outlook(self, values: Floats, risk: Floats) -> Floats:
        """A column of risks for each of `outlook_days`, given the rows' `risk` at the label's horizon.

        Each horizon is reached from its neighbour on the side of the label's, so no row's risk can fall.
        A shorter horizon's model gives the share of the neighbour's failures that come so soon. A longer
        one's gives the risk of a wagon that has got through the neighbour's days.
        """
        days = self.outlook_days
        own = days.index(self.fleet.label.horizon_days)
        risks = np.empty((len(values), len(days)))
        risks[:, own] = risk
        for k in reversed(range(own)):
            risks[:, k] = risks[:, k + 1] * self._outlook_steps[days[k]].risk(values)
        for k in range(own + 1, len(days)):
            risks[:, k] = risks[:, k - 1] + (1 - risks[:, k - 1]) * self._outlook_steps[days[k]].risk(values)
        return risks

    @cached_property
    def _outlook_steps(self) -> dict[float, "RiskModel"]:
        return {days: self._further(card) for days, card in self.card.outlook.items()}

    def _further(self, further: FurtherCard) -> "RiskModel":
        assert self._open_further
        own = {"calibration": further.calibration, "fleet_risk": further.fleet_risk}
        card = self.card.model_copy(update=own | {"parts": {}, "outlook": {}})
        model_id = f"{self.model_id}/{further.prefix.rstrip('.')}"
        return RiskModel(model_id, self.fleet, card, self._open_further(further.prefix))

    def bounded_specs(self, layout: Layout) -> Rows:
        """The specs of `fleet.columns`, with the bounds beyond which their data is not believed."""
        specs = compile_specs(self.fleet, layout)
        names = self.fleet.feature_names
        specs["typical"] = np.nan
        specs["typical"][: len(names)] = self.coding.typical
        specs["known"][: len(names)] = self.coding.known_spans
        limits = limits_on_readings(self.fleet)
        for spec, feature, name in zip_longest(specs, self.fleet.columns.all, names):
            feed = self.card.feeds.get(feature.feed or "")
            if feed:
                spec["stale_after"] = round((self.fleet.quality.stale_days or feed.stale_days) * DAY)
            seen = feed if feature.feed else self.card.inputs.get(name)
            if seen and seen.low is not None and seen.high is not None and seen.high > seen.low:
                # A rule's limit is a value that a real fault gives, even if training never saw one.
                real = [seen.low, seen.high, *limits.get(feature.feed or "", [])]
                low = min(real)
                high = max(real)
                # A record high may be a bearing about to seize, so only the absurd is set aside.
                margin = high - low
                spec["low"] = low - margin
                spec["high"] = high + margin
                if isinstance(feature, Last):
                    spec["seen_low"] = seen.low
                    spec["seen_high"] = seen.high
                    ranges = ranges_in_other_units(seen.low, high)
                    spec["other_unit_low"], spec["other_unit_high"] = zip(*ranges, strict=True)
        return specs
