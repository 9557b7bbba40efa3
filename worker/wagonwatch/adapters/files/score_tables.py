"""The tables of `features`, `score` and `export`."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from wagonwatch.adapters.files.history import TIME
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.features.snapshots import Snapshots
from wagonwatch.core.model.risk_model import RiskModel, to_risk
from wagonwatch.core.spelling import category_key

_CHUNK = 16_384


def feature_table(fleet: FleetConfig, rows: Snapshots) -> pl.DataFrame:
    columns = [
        pl.Series("wagon_id", rows.wagon_ids, pl.String).gather(rows.wagon),
        pl.Series("as_of", rows.as_of).cast(TIME),
    ]
    for j, (name, feature) in enumerate(fleet.features.items()):
        column = pl.Series(name, np.ascontiguousarray(rows.values[:, j]), nan_to_null=True)
        columns.append(_as_text(column, rows.categories) if feature.is_category else column)
    return pl.DataFrame(columns)


def score_table(model: RiskModel, rows: Snapshots) -> pl.DataFrame:
    """The features, then `risk`, `base_log_odds`, each feature's contribution and each part's risk."""
    log_odds = np.empty(len(rows))
    contributions = np.empty(rows.values.shape, order="F")
    for start in range(0, len(rows), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        log_odds[chunk] = model.log_odds(rows.values[chunk])
        contributions[chunk] = model.explain(rows.values[chunk], log_odds[chunk])
    scores = {"risk": to_risk(log_odds), "base_log_odds": np.full(len(rows), model.base_log_odds)}
    scores |= {f"shap_{name}": contributions[:, j] for j, name in enumerate(model.fleet.features)}
    scores |= part_risks(model, rows.values)
    return feature_table(model.fleet, rows).hstack(pl.DataFrame(scores))


def part_risks(model: RiskModel, values: Floats) -> dict[str, Floats]:
    """A column for each part, under a name that no feature has."""
    columns = {}
    for component, part in model.parts.items():
        name = f"risk_{component}"
        while name in model.fleet.features:
            name += "_"
        columns[name] = part.risk(values)
    return columns


def feature_values(fleet: FleetConfig, table: pl.DataFrame) -> Floats:
    """The reverse of `feature_table`: a table's features, with each category as its key."""
    columns = []
    for name, feature in fleet.features.items():
        column = table[name]
        if feature.is_category:
            keys = {text: category_key(text) for text in column.drop_nulls().unique()}
            column = column.replace_strict(keys, default=None, return_dtype=pl.Float64)
        columns.append(column)
    return pl.DataFrame(columns).to_numpy(order="c", writable=True)


def _as_text(keys: pl.Series, categories: Mapping[float, str]) -> pl.Series:
    return keys.replace_strict(categories, default=None, return_dtype=pl.String)
