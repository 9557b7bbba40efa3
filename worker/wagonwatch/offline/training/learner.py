"""The interface that a kind of model implements in order to be trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

from wagonwatch.core.events.batch import Floats
from wagonwatch.offline.training.outcomes import Flags
from wagonwatch.offline.training.split import Fold

# Each module is a `Learner`. Its files are opened by `adapters.model_folder.open_scorer`.
KINDS = {"lightgbm": "wagonwatch.offline.training.boosting", "ebm": "wagonwatch.offline.training.ebm"}

Hyperparameters = dict[str, Any]


@dataclass(frozen=True)
class TrainingSet:
    """`columns` are coded as in service: a category is its code, and a missing value NaN."""

    names: list[str]
    columns: Floats
    label: Flags
    categorical: list[bool]
    # 1 or -1 where the risk may only rise or fall with the column, else 0.
    directions: list[int]
    # About this many neighbouring rows carry the same evidence.
    repeats: float
    # In a sample, how many rows each one stands for. Only LightGBM is given samples.
    weights: Floats | None = None


class Learner(Protocol):
    """The same problem must always give the same bytes."""

    def tune(
        self, problem: TrainingSet, folds: Sequence[Fold], *, quick: bool, known: Hyperparameters | None
    ) -> tuple[Hyperparameters, Floats]:
        """The chosen settings, which must be JSON, and each row's out-of-sample log-odds.

        A row's log-odds come from a fit to the training side of the fold that tests it. They are NaN
        for a row that no fold tests.

        `known` are the settings found on an earlier part of the same history: no new search is needed.
        """

    def fit(self, problem: TrainingSet, settings: Hyperparameters) -> dict[str, bytes]:
        """The files of a model of all the rows."""


def learner(kind: str) -> Learner:
    return import_module(KINDS[kind])
