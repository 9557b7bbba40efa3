"""Training from end to end, and the files that it leaves."""

import json
from typing import Any

import numpy as np

from wagonwatch.adapters.files.score_tables import feature_table
from wagonwatch.adapters.model_folder import BACKGROUND, FLEET, TRIAL, ModelFiles, seal
from wagonwatch.adapters.shares.timelines import Timelines
from wagonwatch.adapters.terminal.progress import progress
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.features.snapshots import Snapshots
from wagonwatch.core.model.card import CARD, ModelCard
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.model.simple_rule import rule_risk
from wagonwatch.core.times import NEVER, to_iso
from wagonwatch.offline.training.downtime import learn_down_days
from wagonwatch.offline.training.feeds import profile_feeds
from wagonwatch.offline.training.fitting import Fitted, fit_model
from wagonwatch.offline.training.further import add_further
from wagonwatch.offline.training.further_quality import measure_further
from wagonwatch.offline.training.metrics import at_threshold, measure
from wagonwatch.offline.training.rule import best_rule, rule_ranking
from wagonwatch.offline.training.split import hold_out
from wagonwatch.offline.training.table import Labelled, known_by, labelled_table
from wagonwatch.offline.training.thresholds import check_costs
from wagonwatch.offline.units import in_one_unit

_BACKGROUND_ROWS = 200


def train(
    fleet: FleetConfig,
    fleet_text: str,
    timelines: Timelines,
    until: int | None = None,
    quick: bool = False,
    kind: str = "lightgbm",
    since: int = NEVER,
) -> ModelFiles:
    """The files of a model of all that was known by `until`, which learns from the snapshots from `since` on.

    Its test figures are those of a trial: a model fitted in the same way, but without the last period.
    """
    check_costs(fleet)
    timelines = in_one_unit(fleet, known_by(timelines, until))
    table = labelled_table(fleet, timelines, since, quick=quick)
    fold = hold_out(table)
    with progress("Fitting a trial without the last period"):
        trial = fit_model(fleet, table.take(fold.train), kind, quick=quick)
    with progress("Fitting the model to the whole history"):
        final = fit_model(
            fleet, table, kind, known=trial.model.card.settings, known_rule=trial.model.card.rule
        )
    held_out = table.take(fold.test)
    if kind == "lightgbm":
        with progress("Fitting each part and horizon"):
            test_start = int(held_out.rows.as_of.min())
            trial = add_further(trial, table.take(fold.train), until=test_start, quick=quick)
            final = add_further(final, table, trial.model.card, quick=quick)
    findings = measure_held_out(trial.model, held_out)
    trial_files = trial.files | {CARD: card_bytes(trial.model.card)}
    files = final.files | {TRIAL + name: content for name, content in trial_files.items()}
    return package(Fitted(final.model, files), fleet_text, timelines, table, findings)


def measure_held_out(model: RiskModel, held_out: Labelled) -> dict[str, Any]:
    """A card's `held_out` and `metrics`, for the model and for the rule that was chosen with it."""
    fleet = model.fleet
    values = held_out.rows.values
    label = held_out.label
    risk = model.risk(values)
    metrics: dict[str, Any] = {
        "model": measure(label, risk),
        "alerts": at_threshold(label, risk, model.card.thresholds.raise_at),
        **measure_further(model, held_out),
    }
    # The rule chosen in training may have been unlucky, so the best rule for these rows is measured too.
    for side, rule in (
        ("rule", model.card.rule),
        ("hindsight", best_rule(fleet, held_out, categories=False)),
    ):
        if rule:
            measures = measure(label, rule_risk(rule, fleet, values), rule_ranking(rule, fleet, values))
            metrics[side] = {"feature": rule.feature, "direction": rule.direction} | measures
    return {"held_out": held_out.period, "metrics": metrics}


def package(
    fitted: Fitted, fleet_text: str, timelines: Timelines, table: Labelled, findings: dict[str, Any]
) -> ModelFiles:
    fleet = fitted.model.fleet
    feeds = profile_feeds(fleet, timelines.sample(table.fleet_share), table.rows)
    context = {"feeds": feeds, "units": timelines.units, "trained_until": to_iso(timelines.last)}
    down_days = learn_down_days(table.outcomes, fleet.label.horizon_days)
    card = fitted.model.card.model_copy(update=findings | context | {"down_days": down_days})
    common = {
        CARD: card_bytes(card),
        FLEET: fleet_text.encode(),
        BACKGROUND: background(fitted.model, table.rows),
    }
    return seal(fitted.files | common)


def card_bytes(card: ModelCard) -> bytes:
    return card.model_dump_json(indent=1).encode() + b"\n"


def background(model: RiskModel, rows: Snapshots) -> bytes:
    """A small sample with the table's spread of risk: the most typical row of each slice of the ranking."""
    risk = model.risk(rows.values)
    slices = np.array_split(np.argsort(risk, kind="stable"), min(_BACKGROUND_ROWS, len(risk)))
    drawn = np.array([own[np.abs(risk[own] - risk[own].mean()).argmin()] for own in slices])
    # Shuffled, so that its first rows are a fair sample too.
    frame = feature_table(model.fleet, rows.take(np.random.default_rng(0).permutation(drawn)))
    return json.dumps(frame.drop("wagon_id", "as_of").to_dict(as_series=False)).encode() + b"\n"
