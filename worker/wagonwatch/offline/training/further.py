"""Fitting the further models: one for each component, and one for each step of the outlook.

They must add little to the time that training takes. So they keep the settings of the wagon's model, and
learn from a weighted sample that leaves out most of the rows in which nothing is at risk.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from wagonwatch.adapters.model_folder import assemble, open_scorer
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.model.card import FurtherCard, ModelCard, logit, sigmoid
from wagonwatch.core.model.profile import scattered
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.times import FOREVER
from wagonwatch.offline.training import boosting
from wagonwatch.offline.training.calibration import fit_line, line_with_mean
from wagonwatch.offline.training.fitting import Fitted, training_set
from wagonwatch.offline.training.learner import TrainingSet
from wagonwatch.offline.training.outcomes import Flags, component_key
from wagonwatch.offline.training.split import LEAST_FAILURES, PLENTY, Fold, is_mixed, wagon_folds
from wagonwatch.offline.training.table import Labelled

# Each part adds to every alert message, so only those with the most failures get a model.
MOST_PARTS = 20
# A sample has at most this many failing rows for each failure.
_ROWS_A_FAILURE = 8
# It has this many sound rows for each of those. A part's failures are the rarer, and gain from more.
_SOUND_ROWS = 3
_SOUND_ROWS_OF_PART = 10
_QUICK_FOLDS = 2


@dataclass(frozen=True)
class _Sample:
    problem: TrainingSet
    folds: list[Fold]
    # Of all the rows from which it was drawn.
    failures: int


def add_further(
    fitted: Fitted, table: Labelled, trial: ModelCard | None = None, until: int = FOREVER, quick: bool = False
) -> Fitted:
    """A LightGBM model with its parts and outlook, as far as `table` has failures enough for them.

    They take their settings and slopes from the `trial`, where it has them. No outcome after `until` is read.
    """
    model = fitted.model
    fitter = _Fitter(model, table, _QUICK_FOLDS if quick else None)
    parts: dict[str, FurtherCard] = {}
    for component in _commonest_components(model.fleet, table):
        part = fitter.part(
            f"part-{len(parts) + 1}.", component, trial.parts.get(component) if trial else None
        )
        if part:
            parts[component] = part
    own_days = model.fleet.label.horizon_days
    further = model.fleet.label.further_horizons
    steps = {}
    for outwards in ([d for d in reversed(further) if d < own_days], [d for d in further if d > own_days]):
        neighbour = own_days
        for days in outwards:
            known = trial.outlook.get(days) if trial else None
            step = fitter.step(f"outlook-{further.index(days) + 1}.", days, neighbour, until, known)
            if step:
                steps[days] = step
                neighbour = days
    files = fitted.files | fitter.files
    card = model.card.model_copy(update={"parts": parts, "outlook": dict(sorted(steps.items()))})
    return Fitted(assemble(model.model_id, model.fleet, card, files), files)


def _commonest_components(fleet: FleetConfig, table: Labelled) -> list[str]:
    """Each is spelt as in its work order, or else as most of its failures have it."""
    ordered = {
        component_key(order.component): order.component
        for order in fleet.work_orders.values()
        if order.component
    }
    found = (
        table.outcomes.part_failures.filter(pl.col("time") <= int(table.rows.as_of.max()) + table.horizon)
        .group_by("component")
        .agg(pl.col("spelling").mode().min(), pl.len())
        .filter(pl.col("len") >= LEAST_FAILURES)
        .sort("len", "component", descending=[True, False])
    )
    return [ordered.get(key, spelling) for key, spelling, _ in found.head(MOST_PARTS).iter_rows()]


class _Fitter:
    """`part` and `step` give None if there is too little to learn from, and otherwise add to `files`."""

    def __init__(self, model: RiskModel, table: Labelled, most_folds: int | None) -> None:
        self.files: dict[str, bytes] = {}
        self._model = model
        self._table = table
        self._most_folds = most_folds
        self._risk = model.risk(table.rows.values)
        # In log-odds. The wagon's model may be calibrated to the latest period, and the others follow it.
        self._drift = logit(float(self._risk.mean())) - logit(float(table.label.mean()))

    def part(self, prefix: str, component: str, known: FurtherCard | None) -> FurtherCard | None:
        table = self._table.of_part(component)
        card = self._model.card
        if np.array_equal(table.label, self._table.label):
            # Every failure is of this component, so the wagon's own model is the part's.
            return FurtherCard(
                prefix="", calibration=card.calibration, fleet_risk=card.fleet_risk, failures=table.failures()
            )
        sample = self._draw(table, np.ones(len(table), bool), _SOUND_ROWS_OF_PART)
        if not sample:
            return None
        known = known if known and known.prefix else None
        features = known.features if known else boosting.main_features(sample.problem, card.settings)
        return self._fit(prefix, sample, features, known, self._drift)

    def step(
        self, prefix: str, days: float, neighbour: float, until: int, known: FurtherCard | None
    ) -> FurtherCard | None:
        """The model that leads from the risk within `neighbour` days to that within `days`."""
        table, closed = self._table.within(days, until)
        nearer, _ = self._table.within(neighbour)
        is_shorter = days < neighbour
        undecided = nearer.label if is_shorter else ~nearer.label
        sample = self._draw(table, closed & undecided, _SOUND_ROWS)
        if not sample:
            return None
        # A shorter step is a share of the failures, which does not move with their number.
        return self._fit(prefix, sample, sample.problem.names, known, 0 if is_shorter else self._drift)

    def _draw(self, table: Labelled, among: Flags, sound_rows: int) -> _Sample | None:
        """A sound row is the likelier to be drawn, the higher the wagon's risk: those are the hard cases."""
        failing = among & table.label
        sound = among & ~table.label
        failures = table.failures(among)
        if failures < LEAST_FAILURES or not sound.any():
            return None
        wanted = min(int(failing.sum()), _ROWS_A_FAILURE * failures)
        chance = np.zeros(len(table))
        chance[failing] = wanted / failing.sum()
        hardness = np.sqrt(self._risk[sound] + self._risk.mean() / 4)
        chance[sound] = np.minimum(sound_rows * wanted * hardness / hardness.sum(), 1)
        drawn = scattered(len(table)) < chance
        sampled = table.take(drawn)
        folds = _few_folds(sampled)[: self._most_folds]
        if not folds:
            return None
        problem = training_set(self._model.fleet, self._model.coding, sampled)
        problem = replace(problem, weights=1 / chance[drawn], repeats=int(failing.sum()) / failures)
        return _Sample(problem, folds, failures)

    def _fit(
        self, prefix: str, sample: _Sample, features: list[str], known: FurtherCard | None, drift: float
    ) -> FurtherCard:
        problem = _reading_only(sample.problem, features)
        label = problem.label
        weights = problem.weights
        assert weights is not None
        if known:
            settings = known.settings
            slope = known.calibration.slope
        else:
            usual = self._model.card.settings
            settings, fold_log_odds = boosting.tune(problem, sample.folds, quick=True, known=usual)
            tested = ~np.isnan(fold_log_odds)
            slope = fit_line(fold_log_odds[tested], label[tested], problem.repeats, weights[tested]).slope
        files = boosting.fit(problem, settings)
        self.files |= {prefix + name: content for name, content in files.items()}
        log_odds = open_scorer("lightgbm", files).log_odds(problem.columns)
        rate = sigmoid(logit(float(np.average(label, weights=weights))) + drift)
        return FurtherCard(
            prefix=prefix,
            calibration=line_with_mean(slope, log_odds, rate, weights),
            fleet_risk=round(rate, 8),
            failures=sample.failures,
            features=features,
            settings=settings,
        )


def _few_folds(table: Labelled) -> list[Fold]:
    """As many folds as it takes to test on plenty of failures."""
    folds: list[Fold] = []
    for fold in wagon_folds(table):
        if is_mixed(table, fold) and sum(table.failures(taken.test) for taken in folds) < PLENTY:
            folds.append(fold)
    return folds


def _reading_only(problem: TrainingSet, features: list[str]) -> TrainingSet:
    """The other columns are made constant, so that no tree splits on them."""
    return replace(problem, columns=np.where(np.isin(problem.names, features), problem.columns, 0))
