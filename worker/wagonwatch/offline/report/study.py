"""The model and the rows that a report is about."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from wagonwatch.adapters.files.data_folder import open_history
from wagonwatch.adapters.files.history import History
from wagonwatch.adapters.files.score_tables import feature_table
from wagonwatch.adapters.files.shares import Shares
from wagonwatch.adapters.model_folder import ModelFiles, open_model, open_trial, read_files
from wagonwatch.adapters.shares.runner import Runner
from wagonwatch.adapters.shares.timelines import to_timelines
from wagonwatch.core.alerts.wording import Wording
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.features.feature import Feature
from wagonwatch.core.features.types.register import Attribute
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.naming import plain_name
from wagonwatch.core.times import parse_time
from wagonwatch.offline.insight.association import associations
from wagonwatch.offline.training.outcomes import Flags
from wagonwatch.offline.training.table import Labelled, labelled_table
from wagonwatch.offline.units import in_units_of

Json = dict[str, Any]
# Which model is tested: the model itself on later time, its trial, or one that was trained elsewhere.
Basis = Literal["later", "trial", "imported"]

MISSING = "(missing)"
MOST_COHORTS = 12
_SAMPLE_ROWS = 50_000
_SAMPLE_CELLS = 2_000_000
_HISTORY_ROWS = 2_000_000
_ENOUGH_FAILURES = 100


@dataclass(frozen=True)
class Study:
    model: RiskModel
    history: Shares
    # The rows of the files, or of a sample of the wagons if the history is long.
    file_rows: History
    table: Labelled
    # For each row of the table, the attributes that cohorts may use, as text.
    attributes: pl.DataFrame
    # The model whose performance is measured, and the rows of the table that it did not learn from.
    tested_model: RiskModel
    is_tested: Flags
    basis: Basis

    @cached_property
    def tested(self) -> Labelled:
        return self.table.take(self.is_tested)

    @cached_property
    def tested_risk(self) -> Floats:
        return self.tested_model.risk(self.tested.rows.values)

    @cached_property
    def sample(self) -> Labelled:
        """In random order, so that its first rows are a fair sample too."""
        return self.draw(self.table)

    @cached_property
    def contributions(self) -> Floats:
        return self.model.explain(self.sample.rows.values)

    @cached_property
    def importance(self) -> Floats:
        return np.asarray(np.abs(self.contributions).mean(axis=0))

    @cached_property
    def ranking(self) -> list[int]:
        """The features' columns, the most important first."""
        return [int(j) for j in np.argsort(-self.importance, kind="stable")]

    @cached_property
    def associations(self) -> Floats:
        return associations(self.rows(5000), self.categorical)

    @cached_property
    def categorical(self) -> list[bool]:
        return [feature.is_category for feature in self.model.fleet.features.values()]

    @property
    def names(self) -> list[str]:
        return self.model.fleet.feature_names

    @cached_property
    def labels(self) -> list[str]:
        given = Wording(self.model, "en").labels
        uses = Counter(given)
        return [f"{a} ({name})" if uses[a] > 1 else a for a, name in zip(given, self.names, strict=True)]

    def draw(self, table: Labelled) -> Labelled:
        size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(self.names))
        return table.take(np.random.default_rng(0).permutation(len(table))[:size])

    def rows(self, count: int) -> Floats:
        return self.sample.rows.values[:count]

    def json_values(self, j: int, values: Floats) -> list[Any]:
        """Values as JSON gives them: a category as its text, and a missing number as None."""
        if self.categorical[j]:
            return [self.table.rows.categories.get(key, MISSING) for key in values.tolist()]
        return [None if value != value else value for value in values.tolist()]


def open_study(
    data: Path, model_folder: Path, cohorts: Sequence[str] = (), runner: Runner | None = None
) -> Study:
    """An attribute is read if it has few values, or if its name occurs in one of `cohorts`."""
    files = read_files(model_folder)
    model = open_model(files, str(model_folder))
    model.require_learnt("report on")
    fleet = model.fleet
    history = open_history(data, model.fleet, runner)
    file_rows = history.sample(_HISTORY_ROWS)
    names = [
        name
        for name in file_rows.attributes
        if any(name in plain_name(text) for text in cohorts)
        or 1 < file_rows.wagons[name].drop_nulls().n_unique() <= MOST_COHORTS
    ]
    # Attributes are read as extra features, so that each snapshot has the depot of its own time.
    # The NUL keeps their names apart from those of real features.
    probes: dict[str, Feature] = {
        f"\0{name}": Attribute(type="attribute", attribute=name, categorical=True) for name in names
    }
    sections: Json = {key: getattr(fleet, key) for key in FleetConfig.model_fields}
    sections["features"] = fleet.features | probes
    probing = type(fleet).model_construct(**sections)
    wide = labelled_table(probing, in_units_of(model, to_timelines(history, probing)))
    own, extra = np.hsplit(wide.rows.values, [len(fleet.features)])
    table = replace(wide, rows=replace(wide.rows, values=np.ascontiguousarray(own)))
    attributes = feature_table(FleetConfig.model_construct(features=probes), replace(wide.rows, values=extra))
    attributes = attributes.rename(dict(zip(probes, names, strict=True)))
    return Study(model, history, file_rows, table, attributes, *_choose_test(files, model, table))


def _choose_test(files: ModelFiles, model: RiskModel, table: Labelled) -> tuple[RiskModel, Flags, Basis]:
    """Choose the model and the rows to test. Time after training is best, once it holds enough failures."""
    card = model.card
    trial = open_trial(files, model)
    choices: list[tuple[RiskModel, Flags, Basis]] = []
    if card.trained_until:
        choices.append((model, table.rows.as_of >= parse_time(card.trained_until), "later"))
    if card.held_out:
        held_out = table.rows.as_of >= parse_time(card.held_out.start)
        choices.append((trial, held_out, "imported" if trial is model else "trial"))
    # With few failures in each, the held-out period is the longer, and so comes first.
    for least, candidates in ((_ENOUGH_FAILURES, choices), (1, choices[::-1])):
        for tested_model, is_tested, basis in candidates:
            if table.failures(is_tested) >= least and not table.label[is_tested].all():
                return tested_model, is_tested, basis
    since = card.held_out.start if card.held_out else card.trained_until
    raise UserError(
        f"The data has no failure to test the model on: it learnt from the time before {since}. "
        "Give the data folder that it was trained on, or a later one."
    )
