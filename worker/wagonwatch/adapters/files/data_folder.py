"""Opening a data folder for a fleet's features, which may be a model's and not the folder's own."""

import tomllib
from pathlib import Path
from typing import NamedTuple

from wagonwatch.adapters.files import read_fleet, read_history
from wagonwatch.adapters.files.history import History
from wagonwatch.adapters.files.timeline import to_timeline
from wagonwatch.adapters.files.unmatched import find_unmatched
from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.config.files import Files
from wagonwatch.core.config.fleet import FleetConfig, parse_fleet
from wagonwatch.core.config.patterns import match_patterns
from wagonwatch.core.errors import UserError
from wagonwatch.core.features.snapshots import Timeline
from wagonwatch.core.state.layout import Layout


class OpenedData(NamedTuple):
    fleet: FleetConfig
    fleet_text: str
    history: History


def open_history(data: Path, fleet: FleetConfig, *, strict: bool = False) -> History:
    """Read the files as the folder's own `[files]` section spells them, if it has one.

    A feature that matches nothing gets a notice. With `strict`, one that names something unknown is refused.
    """
    history = read_history(data, fleet.model_copy(update={"files": _own_files(data) or fleet.files}))
    _report_unmatched(fleet, history, strict)
    return history


def open_data(data: Path, *, strict: bool = False) -> OpenedData:
    """A folder with its own `fleet.toml`, whose patterns are replaced by the readings that they match."""
    fleet, text = read_fleet(data)
    history = read_history(data, fleet)
    if fleet.patterns:
        text = match_patterns(text, fleet, history.readings)
        fleet = parse_fleet(text)
    _report_unmatched(fleet, history, strict)
    return OpenedData(fleet, text, history)


def _report_unmatched(fleet: FleetConfig, history: History, strict: bool) -> None:
    unmatched = find_unmatched(fleet, history)
    unknown = [gap.text for gap in unmatched if gap.unknown]
    if strict and unknown:
        raise UserError("\n".join(unknown))
    for gap in unmatched:
        notice(gap.text)


def open_timeline(
    data: Path, fleet: FleetConfig, layout: Layout | None = None, *, strict: bool = False
) -> Timeline:
    return to_timeline(open_history(data, fleet, strict=strict), fleet, layout)


def _own_files(data: Path) -> Files | None:
    try:
        section = tomllib.loads((data / "fleet.toml").read_text(encoding="utf-8-sig")).get("files")
        return None if section is None else Files.model_validate(section)
    except FileNotFoundError:
        return None
    except ValueError:
        return read_fleet(data)[0].files  # Fails too, and names the key and the remedy.
