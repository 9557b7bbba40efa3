"""Explained wagons, as arrays, as JSON and as shap's own type."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from wagonwatch.core.alerts.parts import describe_outlook, describe_parts
from wagonwatch.core.alerts.reasons import Json, rank_reasons
from wagonwatch.core.alerts.wording import Wording
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.features.snapshots import Snapshots
from wagonwatch.core.languages import Language
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.times import to_iso
from wagonwatch.offline.explain.methods import Shares

# Making one takes longer than wording a wagon.
_wording = lru_cache(maxsize=2)(Wording)


@dataclass(frozen=True, repr=False)
class Explanation:
    """Arrays have a row for each of `wagon_ids`, and a column for each of `feature_names`."""

    model: RiskModel
    method: str
    rows: Snapshots
    background: Floats
    shares: Shares
    risk: Floats
    # The features that a what-if has set, and the risk without it.
    changed: list[str]
    actual_risk: Floats

    @property
    def wagon_ids(self) -> list[str]:
        return [self.rows.wagon_ids[wagon] for wagon in self.rows.wagon]

    @property
    def feature_names(self) -> list[str]:
        return self.model.fleet.feature_names

    @property
    def points(self) -> Floats:
        return self.shares.points

    @property
    def base_risk(self) -> Floats:
        return self.shares.base_risk

    def to_shap(self, *, probability: bool = False) -> Any:
        """A `shap.Explanation` of all the wagons, in the method's own units or in probability.

        Its `data` is numeric, with a category as its code. `display_data` has the category's text.
        """
        import shap

        model = self.model
        wording = _wording(model, None)
        data = self.rows.values.copy()
        coded = np.full(data.shape, np.nan)
        coded[:, model.coding.columns] = model.coding.encode(data)
        categories = np.array([feature.is_category for feature in wording.features]) & ~np.isnan(data)
        shown = [wording.values(row, self.rows.categories) for row in data.tolist()]
        return shap.Explanation(
            self.points / 100 if probability else self.shares.contributions,
            base_values=self.base_risk if probability else self.shares.base,
            data=np.where(categories, coded, data),
            display_data=np.array([[np.nan if v is None else v for v in row] for row in shown], object),
            feature_names=self.feature_names,
        )

    def to_dict(self, row: int = 0, language: Language | None = None) -> Json:
        """One wagon, with `reasons`, `parts` and `outlook` in the form that alerts have."""
        assert self.rows.with_members is not None
        wording = _wording(self.model, language)
        shares = self.shares
        features = self.rows.values[row]
        facts = wording.facts(features, self.rows.with_members[row], self.rows.categories)
        values = facts.values
        points = self.points[row]
        issues = self.model.coding.unlike_training(features)
        found = {
            "wagon_id": self.rows.wagon_ids[self.rows.wagon[row]],
            "as_of": to_iso(self.rows.as_of[row]),
            "model_id": self.model.model_id,
            "method": self.method,
            "horizon_days": self.model.fleet.label.horizon_days,
            "risk": float(self.risk[row]),
            "base_risk": float(self.base_risk[row]),
            "fleet_risk": self.model.card.fleet_risk,
            "units": "probability" if self.method == "kernel" else "log_odds",
            "base": float(shares.base[row]),
            "reasons": rank_reasons(wording, facts, shares.contributions[row], points),
            "parts": describe_parts(self.model, wording, features[None], [facts])[0],
            "outlook": describe_outlook(self.model, features[None], [self.risk[row]])[0],
            "notes": [wording.issue(j, issue, values[j]) for j, issue in issues.items()],
        }
        if shares.fit is not None:
            local_risk = float(self.base_risk[row] + points.sum() / 100)
            found |= {"fit": float(shares.fit[row]), "local_risk": local_risk}
        if self.changed:
            changes = {name: values[self.feature_names.index(name)] for name in self.changed}
            found |= {"changes": changes, "actual_risk": float(self.actual_risk[row])}
        return found
