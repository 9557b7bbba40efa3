"""Training each kind of model on more and more of the fleet, and testing all on the same late period."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any, TypeVar

import numpy as np

from wagonwatch.adapters.files.data_folder import open_data
from wagonwatch.adapters.shares.runner import Runner
from wagonwatch.adapters.shares.timelines import to_timelines
from wagonwatch.adapters.terminal.progress import notice, progress
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.risk_model import to_risk
from wagonwatch.core.model.simple_rule import rule_risk
from wagonwatch.core.times import parse_time
from wagonwatch.offline.training.fitting import fit_model
from wagonwatch.offline.training.learner import KINDS, learner
from wagonwatch.offline.training.metrics import TITLES, measure
from wagonwatch.offline.training.rule import best_rule, rule_ranking
from wagonwatch.offline.training.split import LEAST_FAILURES, hold_out
from wagonwatch.offline.training.table import Labelled, known_by, labelled_table
from wagonwatch.offline.training.thresholds import check_costs
from wagonwatch.offline.units import in_one_unit

Json = dict[str, Any]
T = TypeVar("T")

COMPARISON_FORMAT = 1
RISKIEST = 0.05
_SIZES = (1000, 3000, 10_000, 30_000, 100_000, 300_000)
_TIMED_ROWS = 20_000


def compare(
    data: Path,
    sizes: Sequence[int] = (),
    until: str | None = None,
    draws: int = 1,
    *,
    quick: bool = False,
    runner: Runner | None = None,
) -> Json:
    """Each size is `draws` random sets of whole wagons, whose results are averaged."""
    fleet, _, history = open_data(data, runner, strict=True)
    check_costs(fleet)
    end = None if until is None else parse_time(until, fleet.conventions.zone)
    timelines = in_one_unit(fleet, known_by(to_timelines(history, fleet), end))
    table = labelled_table(fleet, timelines, quick=quick)
    fold = hold_out(table)
    pool = table.take(fold.train)
    held_out = table.take(fold.test)
    for kind in KINDS:
        learner(kind)  # Imported now, so that the import is not timed as training.
    wanted = sizes or [*(size for size in _SIZES if 1.5 * size < len(pool)), len(pool)]
    results = []
    for size in sorted({min(size, len(pool)) for size in wanted}):
        parts = [pool] if size == len(pool) else [_some_wagons(pool, size, seed) for seed in range(draws)]
        parts = [part for part in parts if part is pool or part.failures() >= LEAST_FAILURES]
        if not parts:
            notice(f"Skipping {size:,} rows: they see fewer than {LEAST_FAILURES} failures.")
            continue
        try:
            with progress(f"Training on about {size:,} rows"):
                contests = [_contest(fleet, part, held_out, quick) for part in parts]
                results.append(_mean(contests) | {"draws": len(parts)})
        except UserError as error:
            notice(f"Skipping {size:,} rows. {error}")
    if not results:
        raise UserError(
            f"No size has enough failures to learn from. Give a larger --rows, up to {len(pool)}."
        )
    return {
        "format": COMPARISON_FORMAT,
        "fleet": fleet.conventions.name,
        "held_out": held_out.period.model_dump() | {"failure_rate": float(held_out.label.mean())},
        "sizes": results,
    }


def _some_wagons(pool: Labelled, size: int, seed: int) -> Labelled:
    """A smaller fleet. Single rows at random would see far more failures than such a fleet has."""
    _, wagon, counts = np.unique(pool.rows.wagon, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(counts))
    return pool.take(np.isin(wagon, order[: counts[order].cumsum().searchsorted(size) + 1]))


def _contest(fleet: FleetConfig, part: Labelled, held_out: Labelled, quick: bool) -> Json:
    """Train every kind and the rule on `part`, and measure each on `held_out`."""
    values = held_out.rows.values
    label = held_out.label
    found: Json = {"rows": len(part), "failures": part.failures()}
    log_odds = {}
    reasons = {}
    for kind in KINDS:
        fitted, seconds = _timed(partial(fit_model, fleet, part, kind, quick=quick))
        model = fitted.model
        log_odds[kind] = model.log_odds(values)
        chunks = np.array_split(values, len(values) // _TIMED_ROWS + 1)
        reasons[kind] = np.concatenate([np.abs(model.explain(chunk)).argmax(axis=1) for chunk in chunks])
        found[kind] = _measures(held_out, to_risk(log_odds[kind])) | {
            "training_seconds": seconds,
            "scoring_microseconds": _microseconds_a_row(model.log_odds, values),
            "explaining_microseconds": _microseconds_a_row(model.explain, values),
        }
    rule, seconds = _timed(partial(best_rule, fleet, part))
    if rule is None:
        raise UserError("No feature varies among them.")
    found["rule"] = _measures(held_out, rule_risk(rule, fleet, values), rule_ranking(rule, fleet, values)) | {
        "feature": rule.feature,
        "training_seconds": seconds,
        "scoring_microseconds": _microseconds_a_row(partial(rule_risk, rule, fleet), values),
    }
    both = log_odds["lightgbm"] + log_odds["ebm"]
    same = reasons["lightgbm"] == reasons["ebm"]
    riskiest = both >= np.quantile(both, 1 - RISKIEST)
    found["same_top_reason"] = {"all": float(same.mean()), "riskiest": float(same[riskiest].mean())}
    losses = {kind: np.logaddexp(0, np.where(label, -scores, scores)) for kind, scores in log_odds.items()}
    gap = losses["lightgbm"] - losses["ebm"]
    # A wagon's rows are alike, so the standard error is clustered by wagon.
    error = np.linalg.norm(np.bincount(held_out.rows.wagon, gap - gap.mean())) / len(gap)
    return found | {"ebm_lead": {"log_loss": float(gap.mean()), "margin": 1.96 * float(error)}}


def _measures(held_out: Labelled, risk: Floats, ranking: Floats | None = None) -> Json:
    found = measure(held_out.label, risk, ranking)
    return {key: found[key] for key in TITLES}


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    start = process_time()
    return work(), process_time() - start


def _microseconds_a_row(work: Callable[[Floats], object], values: Floats) -> float:
    batch = values[:_TIMED_ROWS]
    _, seconds = _timed(partial(work, batch))
    return 1e6 * seconds / len(batch)


def _mean(draws: list[Any]) -> Any:
    """Average results of the same shape, field by field. For text, the commonest value wins."""
    first = draws[0]
    if isinstance(first, dict):
        return {key: _mean([draw[key] for draw in draws]) for key in first}
    if isinstance(first, str):
        return max(draws, key=draws.count)
    return round(np.mean(draws)) if isinstance(first, int) else float(np.mean(draws))
