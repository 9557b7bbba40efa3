"""What `train` and `model import` share: a data folder in, a model folder and a summary out."""

from collections.abc import Callable
from pathlib import Path

from wagonwatch.adapters.files.data_folder import open_data
from wagonwatch.adapters.files.timeline import to_timeline
from wagonwatch.adapters.files.unmatched import unmatched_label
from wagonwatch.adapters.model_folder import CARD, ModelFiles, check_destination, model_id, write_model
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch.core.features.snapshots import Timeline
from wagonwatch.core.model.card import ModelCard
from wagonwatch.core.times import parse_time
from wagonwatch.offline.training.summary import summarise

# Its arguments are the configuration, the text of fleet.toml, the history, and the time given by `--until`.
Maker = Callable[[FleetConfig, str, Timeline, int | None], ModelFiles]


def make_model(data: Path, out: Path, typed_until: str | None, make: Maker, learns: bool = True) -> str:
    """A model that `learns` needs failures, and data for every feature."""
    check_destination(out)
    fleet, fleet_text, timeline = _open(data, learns)
    until = None if typed_until is None else parse_time(typed_until, fleet.conventions.zone)
    files = make(fleet, fleet_text, timeline, until)
    write_model(files, out)
    summary = summarise(ModelCard.model_validate_json(files[CARD]), fleet)
    return f"{summary}\n\nWrote model {model_id(files)} to {out}."


def _open(data: Path, learns: bool) -> tuple[FleetConfig, str, Timeline]:
    fleet, fleet_text, history = open_data(data, strict=learns)
    cause = learns and unmatched_label(fleet, history)
    if cause:
        raise UserError(f"There are no failures to learn from. {cause}")
    return fleet, fleet_text, to_timeline(history, fleet)
