"""The best rule on a single feature, which is the baseline that a model has to beat."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from sklearn.isotonic import isotonic_regression
from sklearn.metrics import average_precision_score

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Floats, Ints
from wagonwatch.core.model.card import ModelCard, Rule
from wagonwatch.core.model.simple_rule import rule_risk
from wagonwatch.offline.training.outcomes import Flags
from wagonwatch.offline.training.table import Labelled

# A rule's direction, in words. A rule on a category has none.
ORDERS = {"up": "highest first", "down": "lowest first", None: "riskiest category first"}

_BINS = 200
_MOST_ROWS = 200_000


def best_rule(
    fleet: FleetConfig, table: Labelled, *, categories: bool = True, like: Rule | None = None
) -> Rule | None:
    """The rule with the best average precision on `table`. None if no feature varies.

    One with the feature and direction of `like` comes before all others.
    """
    # Each bin's risk is smoothed, as if it had this many more rows at the fleet's failure rate.
    prior = 5 * table.repeats
    if len(table) > _MOST_ROWS:
        table = table.take(np.sort(np.random.default_rng(0).choice(len(table), _MOST_ROWS, replace=False)))
    found: list[tuple[float, Rule]] = []
    for j, (name, feature) in enumerate(fleet.features.items()):
        column = np.ascontiguousarray(table.rows.values[:, j])
        if (feature.is_category and not categories) or len(np.unique(column)) < 2:
            continue
        candidates = _by_category if feature.is_category else _by_value
        found += candidates(name, column, table, prior)
    if not found:
        return None
    order = like and (like.feature, like.direction)
    alike = [(merit, rule) for merit, rule in found if (rule.feature, rule.direction) == order]
    _, best = max(alike or found, key=lambda scored: scored[0])
    return best


def rule_sentence(feature: str, direction: str | None) -> str:
    return f"The simple rule sorts wagons by one feature: {feature}, {ORDERS[direction]}."


def describe_rule(card: ModelCard) -> str:
    """In a folder of format 1, the model's rule may not be the one that `train` named."""
    if not card.rule:
        return "The model has no simple rule stored."
    text = rule_sentence(card.rule.feature, card.rule.direction)
    printed = card.metrics.get("rule", {}).get("feature", card.rule.feature)
    if printed != card.rule.feature:
        text += f" `train` named {printed}, which was the best before the held-out period was added."
    return text


def rule_ranking(rule: Rule, fleet: FleetConfig, values: Floats) -> Floats:
    """Orders rows as sorting by the feature does, with missing values where their risk puts them."""
    risk = rule_risk(rule, fleet, values)
    if rule.direction is None:
        return risk
    column = values[:, fleet.feature_names.index(rule.feature)] * (1 if rule.direction == "up" else -1)
    _, by_risk = np.unique(risk, return_inverse=True)
    _, by_value = np.unique(column, return_inverse=True)
    return by_risk + by_value / (len(column) + 1)


def _by_value(name: str, column: Floats, table: Labelled, prior: float) -> Iterator[tuple[float, Rule]]:
    """A rule for each direction, with its average precision. The last bin holds the missing values."""
    given = np.sort(column[~np.isnan(column)])
    steps = np.unique(given[np.arange(_BINS) * len(given) // _BINS])[1:]
    bins = np.where(np.isnan(column), len(steps) + 1, steps.searchsorted(column, "right"))
    failed, rows = _tally(bins, table.label, len(steps) + 2)
    rate = table.label.mean()
    missing_risk = float((failed[-1] + prior * rate) / (rows[-1] + prior))
    directions: tuple[Literal["up", "down"], ...] = ("up", "down")
    for direction in directions:
        # Fitted twice: first to pool the bins into steps, then to keep the smoothed steps in order.
        risks = isotonic_regression(
            failed[:-1] / rows[:-1], sample_weight=rows[:-1], increasing=direction == "up"
        )
        starts = np.flatnonzero(np.diff(risks, prepend=-1))
        pooled_failed = np.add.reduceat(failed[:-1], starts)
        pooled_rows = np.add.reduceat(rows[:-1], starts)
        smoothed = (pooled_failed + prior * rate) / (pooled_rows + prior)
        pooled = isotonic_regression(smoothed, sample_weight=pooled_rows, increasing=direction == "up")
        # Scored by the plain order of values, which unlike the steps was not fitted to these rows.
        rank = np.arange(len(risks)) if direction == "up" else np.arange(len(risks))[::-1]
        missing_rank = np.count_nonzero(risks < missing_risk) - 0.5
        order = np.append(rank, missing_rank)
        merit = average_precision_score(
            np.repeat([1, 0], len(order)), np.tile(order, 2), sample_weight=np.append(failed, rows - failed)
        )
        rule = Rule(
            feature=name,
            direction=direction,
            steps=steps[starts[1:] - 1].tolist(),
            risks=pooled.tolist(),
            missing_risk=missing_risk,
        )
        yield merit, rule


def _by_category(name: str, column: Floats, table: Labelled, prior: float) -> Iterator[tuple[float, Rule]]:
    keys, bins = np.unique(column, return_inverse=True)
    rate = table.label.mean()

    def risks(among: Flags | slice) -> Floats:
        failed, rows = _tally(bins[among], table.label[among], len(keys))
        return np.asarray((failed + prior * rate) / (rows + prior))

    # Each half of the wagons is scored by the other's rates. Otherwise a category for every wagon would win.
    odd = table.wagon_index % 2 == 1
    merit = average_precision_score(table.label, np.where(odd, risks(~odd)[bins], risks(odd)[bins]))
    named = ~np.isnan(keys)
    whole = risks(slice(None))
    rule = Rule(
        feature=name,
        direction=None,
        categories=[table.rows.categories[key] for key in keys[named]],
        risks=whole[named].tolist(),
        missing_risk=rate if named.all() else whole[-1],
    )
    yield merit, rule


def _tally(bins: Ints, label: Flags, count: int) -> tuple[Floats, Floats]:
    """The failing rows in each bin, and all its rows."""
    failed = np.bincount(bins, weights=label, minlength=count)
    rows = np.bincount(bins, minlength=count)
    return failed.astype(float), rows.astype(float)
