"""Taking in a LightGBM model that was trained elsewhere."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from wagonwatch.adapters.model_folder import TREES, ModelFiles
from wagonwatch.adapters.shares.timelines import Timelines
from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError, suggest
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.card import InputProfile, ModelCard
from wagonwatch.core.model.coding import Coding
from wagonwatch.core.model.profile import profile_inputs
from wagonwatch.core.model.risk_model import RiskModel, to_risk
from wagonwatch.core.model.trees.forest import Forest, read_forest
from wagonwatch.core.model.trees.treeshap import TreeShap
from wagonwatch.core.spelling import category_key
from wagonwatch.core.times import NEVER, parse_time
from wagonwatch.offline.training.calibration import fit_line
from wagonwatch.offline.training.fitting import Fitted
from wagonwatch.offline.training.pipeline import measure_held_out, package
from wagonwatch.offline.training.rule import best_rule
from wagonwatch.offline.training.split import require_failures
from wagonwatch.offline.training.table import known_by, labelled_table
from wagonwatch.offline.training.thresholds import check_costs, choose_thresholds
from wagonwatch.offline.units import in_one_unit

_LEAST_AUC = 0.55
_LARGEST_CODE = 100_000


@dataclass(frozen=True)
class ForeignModel:
    """A model that was trained elsewhere: LightGBM's text, and what was parsed from it."""

    text: str
    forest: Forest
    scorer: TreeShap

    def span(self, column: int) -> tuple[float, float] | None:
        """The range of a numeric column in the model's own training data."""
        line = re.search(r"^feature_infos=(?P<spans>.*)$", self.text, re.MULTILINE)
        spans = line["spans"].split() if line else []
        if column >= len(spans):
            return None
        found = re.fullmatch(r"\[(?P<low>\S+):(?P<high>\S+)\]", spans[column])
        return (float(found["low"]), float(found["high"])) if found else None

    def splits(self, column: int) -> Any:
        """A row for each way in which the trees read a column. It is empty if they never split on it."""
        return self.forest.columns[self.forest.columns["feature"] == column]


def read_foreign(path: Path) -> ForeignModel:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return ForeignModel(text, read_forest(text), TreeShap.from_text(text))
    except UnicodeDecodeError:
        raise UserError(
            f"{path} is not text. A pickle is never opened, since it can run code. "
            'Save the model with booster.save_model("model.txt").'
        ) from None
    except ValueError as error:
        raise UserError(f"{path}: {error}") from None


def import_model(
    foreign: ForeignModel,
    fleet: FleetConfig,
    fleet_text: str,
    timelines: Timelines,
    until: int | None = None,
    typed_since: str | None = None,
) -> ModelFiles:
    check_costs(fleet)
    names = _match_names(foreign.forest, fleet)
    listed = _match_categories(foreign, fleet, names)
    timelines = in_one_unit(fleet, known_by(timelines, until))
    since = NEVER if typed_since is None else parse_time(typed_since, fleet.conventions.zone)
    table = labelled_table(fleet, timelines, since)
    require_failures(table)
    profiles = profile_inputs(fleet, table.rows)
    inputs = {}
    for column, name in enumerate(names):
        values = table.rows.values[:, fleet.feature_names.index(name)]
        if fleet.features[name].is_category:
            inputs[name] = _as_category(name, profiles[name], values, listed.get(name))
        else:
            inputs[name] = _as_number(name, profiles[name], values, foreign, column)
    log_odds = foreign.scorer.log_odds(Coding(fleet, inputs).encode(table.rows.values))
    auc = roc_auc_score(table.label, log_odds)
    if auc < _LEAST_AUC:
        raise UserError(
            f"The model does not fit this data: its AUC is {auc:.2f}, where chance gives 0.50. Check that it "
            "predicts failure, and that its features mean what those of fleet.toml do, in the same units."
        )
    line = fit_line(log_odds, table.label, table.repeats)
    risk = to_risk(line.slope * log_odds + line.intercept)
    thresholds, basis = choose_thresholds(fleet, table, risk)
    card = ModelCard(
        calibration=line,
        thresholds=thresholds,
        threshold_basis=basis,
        fleet_risk=round(float(risk.mean()), 8),
        inputs=inputs,
        rule=best_rule(fleet, table),
    )
    model = RiskModel("", fleet, card, foreign.scorer)
    findings = measure_held_out(model, table)
    return package(Fitted(model, {TREES: foreign.text.encode()}), fleet_text, timelines, table, findings)


def _match_names(forest: Forest, fleet: FleetConfig) -> list[str]:
    """The feature behind each of the model's columns. LightGBM stores a space as an underscore."""
    ours = {name.replace(" ", "_"): name for name in fleet.features} | {n: n for n in fleet.features}
    unknown = [name for name in forest.feature_names if name not in ours]
    if unknown and all(re.fullmatch(r"Column_\d+", name) for name in unknown):
        raise UserError(
            "The model's features have no names, so they cannot be matched. "
            "Train it on a DataFrame, or pass feature_name, with the names in fleet.toml."
        )
    if unknown:
        raise UserError(
            f"The model uses {', '.join(unknown)}, which fleet.toml does not declare. "
            f"Add or rename [features.{unknown[0]}]. {suggest(unknown[0], fleet.feature_names)}"
        )
    names = [ours[name] for name in forest.feature_names]
    if len(set(names)) < len(names):
        raise UserError("Two of the model's features have the same name. Train it with distinct names.")
    unused = [name for name in fleet.features if name not in names]
    if unused:
        notice(f"The model does not use {', '.join(unused)}. Their contributions will be 0.")
    return names


def _match_categories(foreign: ForeignModel, fleet: FleetConfig, names: list[str]) -> dict[str, list[Any]]:
    """The text lists the pandas categories in column order, without saying whose they are."""
    lists = foreign.forest.pandas_categories
    declared = [name for name in names if fleet.features[name].is_category]
    if not lists:
        return {}
    coded = [name for column, name in enumerate(names) if foreign.splits(column)["categorical"].any()]
    if len(lists) != len(declared) or not set(coded) <= set(declared):
        raise UserError(
            f"The model was trained on {len(lists)} pandas category columns, and splits on "
            f"{', '.join(coded) or 'none'} as such, but fleet.toml has categorical = true for "
            f"{', '.join(declared) or 'none'}. Make the two agree."
        )
    return dict(zip(declared, lists, strict=True))


def _as_category(name: str, profile: InputProfile, values: Floats, listed: list[Any] | None) -> InputProfile:
    """The profile with the model's coding: the order that pandas listed, or else each value as its code."""
    words = {_spelling(word): word for word in reversed(profile.categories)}
    if listed is None:
        if not all(word.isascii() and word.isdigit() and int(word) < _LARGEST_CODE for word in words):
            raise UserError(
                f"The model does not say how it coded {name}, which holds words such as "
                f"{profile.commonest!r}. Train it with {name} as a pandas category column."
            )
        listed = list(range(max(map(int, words), default=-1) + 1))
    exact = set(profile.categories)
    categories = [c if c in exact else words.get(_spelling(c), _spelling(c)) for c in listed]
    given = values[~np.isnan(values)]
    if len(given) and np.isin(given, [category_key(word) for word in categories]).mean() < 0.5:
        raise UserError(
            f"The model does not fit this data: it knows {name} as {', '.join(categories[:5])}, "
            f"but most wagons have other values, such as {', '.join(profile.categories[:5])}."
        )
    commonest = next((word for word in profile.categories if word in categories), None)
    return profile.model_copy(update={"categories": categories, "commonest": commonest})


def _spelling(category: Any) -> str:
    """pandas reads the text "01" as 1, or as 1.0 beside a missing value, and "true" as True."""
    text = str(category)
    if text.lower() in ("true", "false"):
        return text.lower()
    whole = re.fullmatch(r"0*(?P<digits>[0-9]+)(\.0*)?", text)
    return whole["digits"] if whole else text


def _as_number(
    name: str, profile: InputProfile, values: Floats, foreign: ForeignModel, column: int
) -> InputProfile:
    splits = foreign.splits(column)
    span = foreign.span(column)
    if not len(splits):
        return profile
    if profile.missing_share == 1:
        raise UserError(f"The model does not fit this data: it relies on {name}, which is always missing.")
    if span:
        low, high = span
        outside = ((values < low) | (values > high)).mean()
        if outside > 0.25:
            notice(
                f"{name} lies outside the model's training range, {low:g} to {high:g}, "
                f"in {outside:.0%} of snapshots. Check its unit."
            )
    if profile.missing_share and (splits["if_nan"] == 0).all() and not splits["categorical"].any():
        notice(
            f"The model never saw {name} missing, and would read that as 0. It is missing in "
            f"{profile.missing_share:.1%} of snapshots, where its median, {profile.median:g}, will stand in."
        )
        return profile.model_copy(update={"missing_share": 0.0})
    return profile
