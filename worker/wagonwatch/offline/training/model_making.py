"""What `train` and `model import` share: a data folder in, a model folder and a summary out."""

from collections.abc import Callable
from pathlib import Path

from wagonwatch.adapters.files.data_folder import open_data
from wagonwatch.adapters.files.unmatched import unmatched_label
from wagonwatch.adapters.model_folder import ModelFiles, check_destination, model_id, write_model
from wagonwatch.adapters.shares.runner import Runner
from wagonwatch.adapters.shares.timelines import Timelines, to_timelines
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch.core.model.card import CARD, ModelCard
from wagonwatch.core.times import NEVER, parse_time
from wagonwatch.offline.training.pipeline import train
from wagonwatch.offline.training.summary import summarise

# Its arguments are the configuration, the text of fleet.toml, the history, and the time given by `--until`.
Maker = Callable[[FleetConfig, str, Timelines, int | None], ModelFiles]


def make_model(
    data: Path, runner: Runner, out: Path, typed_until: str | None, make: Maker, learns: bool = True
) -> str:
    """A model that `learns` needs failures, and data for every feature."""
    check_destination(out)
    fleet, fleet_text, timelines = _open(data, runner, learns)
    until = None if typed_until is None else parse_time(typed_until, fleet.conventions.zone)
    files = make(fleet, fleet_text, timelines, until)
    write_model(files, out)
    summary = summarise(ModelCard.model_validate_json(files[CARD]), fleet)
    return f"{summary}\n\nWrote model {model_id(files)} to {out}."


def train_from(
    typed_since: str | None,
    fleet: FleetConfig,
    fleet_text: str,
    timelines: Timelines,
    until: int | None,
    *,
    quick: bool,
    kind: str,
) -> ModelFiles:
    """`train`, with the time given by `--from`."""
    since = NEVER if typed_since is None else parse_time(typed_since, fleet.conventions.zone)
    return train(fleet, fleet_text, timelines, until, quick, kind, since)


def _open(data: Path, runner: Runner, learns: bool) -> tuple[FleetConfig, str, Timelines]:
    fleet, fleet_text, history = open_data(data, runner, strict=learns)
    cause = learns and unmatched_label(fleet, history.contents)
    if cause:
        raise UserError(f"There are no failures to learn from. {cause}")
    return fleet, fleet_text, to_timelines(history, fleet)
