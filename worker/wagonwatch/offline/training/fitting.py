"""Fitting one calibrated model to a labelled table."""

from dataclasses import dataclass

import numpy as np

from wagonwatch.adapters.model_folder import open_scorer
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.model.card import ModelCard
from wagonwatch.core.model.coding import Coding
from wagonwatch.core.model.profile import profile_inputs
from wagonwatch.core.model.risk_model import RiskModel, to_risk
from wagonwatch.offline.training.calibration import fit_line, level
from wagonwatch.offline.training.learner import Settings, TrainingSet, learner
from wagonwatch.offline.training.rule import best_rule
from wagonwatch.offline.training.split import validation_folds
from wagonwatch.offline.training.table import Labelled
from wagonwatch.offline.training.thresholds import choose_thresholds

_SIGNS = {"up": 1, "down": -1, None: 0}


@dataclass(frozen=True)
class Fitted:
    model: RiskModel
    # The learner's own files.
    files: dict[str, bytes]


def fit_model(
    fleet: FleetConfig,
    table: Labelled,
    kind: str = "lightgbm",
    *,
    quick: bool = False,
    known: Settings | None = None,
) -> Fitted:
    """Search, stop and calibrate on rows set aside, then fit to all the rows. `known` spares the search."""
    inputs, features = profile_inputs(fleet, table.rows), fleet.features.values()
    problem = TrainingSet(
        fleet.feature_names,
        Coding(fleet, inputs).encode(table.rows.values),
        table.label,
        [feature.is_category for feature in features],
        [_SIGNS[f.direction] if fleet.training.monotone and not f.is_category else 0 for f in features],
        table.repeats,
    )
    settings, unseen = learner(kind).tune(problem, validation_folds(table), quick=quick, known=known)
    files = learner(kind).fit(problem, settings)
    scorer = open_scorer(kind, files)
    log_odds, judged = scorer.log_odds(problem.columns), ~np.isnan(unseen)
    line = fit_line(unseen[judged], table.label[judged], table.repeats)
    unseen_risk = to_risk(line.slope * unseen[judged] + line.intercept)
    if not judged.all():
        # The last fit has seen the late period, and needs less of a correction for drift than the first.
        line = level(line.slope, log_odds[judged], float(table.label[judged].mean()))
    thresholds, basis = choose_thresholds(fleet, table if judged.all() else table.take(judged), unseen_risk)
    card = ModelCard.model_validate(
        {
            "kind": kind,
            "calibration": line,
            "thresholds": thresholds,
            "threshold_basis": basis,
            "fleet_risk": round(float(to_risk(line.slope * log_odds + line.intercept).mean()), 8),
            "inputs": inputs,
            "rule": best_rule(fleet, table),
            "trained_on": table.period,
            "settings": settings,
        }
    )
    return Fitted(RiskModel("", fleet, card, scorer), files)
