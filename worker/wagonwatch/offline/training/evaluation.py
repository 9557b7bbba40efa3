"""Testing a finished model on a period that the caller chooses."""

from pathlib import Path

from wagonwatch.adapters.files.data_folder import open_timeline
from wagonwatch.adapters.model_folder import load_model
from wagonwatch.core.errors import UserError
from wagonwatch.core.model.card import ModelCard
from wagonwatch.core.times import DAY, parse_time
from wagonwatch.offline.tables import gather_snapshots
from wagonwatch.offline.training.outcomes import FailureHistory
from wagonwatch.offline.training.pipeline import measure_held_out
from wagonwatch.offline.training.schedule import regular_times
from wagonwatch.offline.training.table import Labelled
from wagonwatch.offline.units import in_units_of


def evaluate(
    data: Path, model_folder: Path, first: str, last: str, every: str, active_days: float | None = None
) -> ModelCard:
    """The model's card, with `held_out` and `metrics` for every wagon in service from `first` to `last`.

    No row is left out, so the data must hold every failure up to one horizon after `last`.
    """
    model = load_model(model_folder)
    fleet = model.fleet
    until = model.card.trained_until
    start, end = (parse_time(text, fleet.conventions.zone) for text in (first, last))
    if until and parse_time(until) > start:
        raise UserError(f"The model has seen events up to {until}. Train it with --until {first}.")
    timelines = in_units_of(model, open_timeline(data, fleet))
    rows = gather_snapshots(
        fleet, timelines, regular_times(fleet, every, start, end), active_days, brief=True
    )
    outcomes = FailureHistory.of(timelines)
    fails_at = outcomes.next_failure(rows.wagon, rows.as_of)
    table = Labelled(rows, fails_at, round(fleet.label.horizon_days * DAY), outcomes)
    return model.card.model_copy(update=measure_held_out(model, table))
