"""Opening a data folder for a fleet's features, which may be a model's and not the folder's own."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from wagonwatch.adapters.archive.reader import Archive
from wagonwatch.adapters.files import read_fleet
from wagonwatch.adapters.files.folder import read_shares
from wagonwatch.adapters.files.shares import Shares, first_hashes, hashes_spanning
from wagonwatch.adapters.files.unmatched import find_unmatched
from wagonwatch.adapters.shares.runner import Runner
from wagonwatch.adapters.shares.timelines import Timelines, to_timelines
from wagonwatch.adapters.terminal.progress import holding_notices, notice
from wagonwatch.core.config.files import Files
from wagonwatch.core.config.fleet import FleetConfig, parse_fleet
from wagonwatch.core.config.patterns import match_patterns
from wagonwatch.core.errors import UserError
from wagonwatch.core.state.layout import Layout


class OpenedData(NamedTuple):
    fleet: FleetConfig
    fleet_text: str
    history: Shares


def open_history(data: Path, fleet: FleetConfig, runner: Runner | None = None) -> Shares:
    """Read the files as the folder's own `[files]` section spells them, if it has one.

    A feature that matches nothing gets a notice. With no `runner`, shares are worked on in turn.
    """
    files = _own_files(data) or fleet.files
    history = read_shares(data, fleet.model_copy(update={"files": files}), runner or Runner())
    _report_unmatched(fleet, history, strict=False)
    return history


def open_data(data: Path, runner: Runner | None = None, *, strict: bool = False) -> OpenedData:
    """A folder with its own `fleet.toml`, whose patterns are replaced by the readings that they match.

    With `strict`, a feature that names something unknown is refused.
    """
    fleet, text = read_fleet(data)
    history = read_shares(data, fleet, runner or Runner())
    if fleet.patterns:
        text = match_patterns(text, fleet, sorted(history.contents.reading_columns))
        fleet = parse_fleet(text)
    _report_unmatched(fleet, history, strict)
    return OpenedData(fleet, text, history)


def _report_unmatched(fleet: FleetConfig, history: Shares, strict: bool) -> None:
    unmatched = find_unmatched(fleet, history.contents)
    unknown = [gap.text for gap in unmatched if gap.unknown]
    if strict and unknown:
        raise UserError("\n".join(unknown))
    for gap in unmatched:
        notice(gap.text)


def open_timeline(
    data: Path, fleet: FleetConfig, layout: Layout | None = None, runner: Runner | None = None
) -> Timelines:
    return to_timelines(open_history(data, fleet, runner), fleet, layout)


def open_wagon(archive: Archive, fleet: FleetConfig, wagon_id: str) -> Timelines:
    """A history that has this wagon and little else, but whose `last` is still the fleet's."""
    history = archive.read(fleet, hashes_spanning([wagon_id]))
    if not history.rows:
        raise UserError(f"The data has no wagon {wagon_id}.")
    own = to_timelines(Shares.of(history), fleet)
    return replace(own, last=max(own.last, archive.last_known()))


def open_sample(archive: Archive, fleet: FleetConfig, events: int, least_wagons: int) -> Timelines:
    """The history of a fair sample of the wagons, with about so many events. It gives no notices."""
    fraction = events / archive.rows
    with holding_notices():
        while True:
            history = archive.read(fleet, first_hashes(fraction))
            wagons = pl.concat(table["wagon_id"] for table in history.tables).n_unique()
            if fraction >= 1 or wagons >= least_wagons:
                return to_timelines(Shares.of(history), fleet)
            fraction *= 2


def _own_files(data: Path) -> Files | None:
    try:
        section = tomllib.loads((data / "fleet.toml").read_text(encoding="utf-8-sig")).get("files")
        return None if section is None else Files.model_validate(section)
    except FileNotFoundError:
        return None
    except ValueError:
        return read_fleet(data)[0].files  # Fails too, and names the key and the remedy.
