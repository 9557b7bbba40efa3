"""Finding wagons in a data folder, applying a what-if, and explaining them."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import date
from pathlib import Path

from wagonwatch.adapters.archive.reader import is_archive, open_archive
from wagonwatch.adapters.files.data_folder import open_sample, open_timeline, open_wagon
from wagonwatch.adapters.files.shares import hashes_spanning
from wagonwatch.adapters.model_folder import load_model, open_background, open_model, read_files
from wagonwatch.adapters.shares.runner import Runner
from wagonwatch.adapters.shares.timelines import Timelines
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError, suggest
from wagonwatch.core.features.snapshots import Snapshots
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.spelling import category_key
from wagonwatch.core.times import parse_time, to_iso
from wagonwatch.offline.explain.explanation import Explanation
from wagonwatch.offline.explain.methods import METHODS
from wagonwatch.offline.tables import gather_snapshots
from wagonwatch.offline.units import LEAST_SAMPLE_WAGONS, SAMPLE_EVENTS, in_units_of

Changes = Mapping[str, float | str | None]


def explain(
    data: str | Path,
    model: str | Path,
    *,
    wagons: str | Sequence[str] | None = None,
    at: str | date | None = None,
    method: str = "treeshap",
    changes: Changes | None = None,
    runner: Runner | None = None,
) -> Explanation:
    """Explain `wagons`, or all in service, as they were known `at` a time, or at the end of the data.

    `changes` sets features for a what-if. None or "" makes one missing. `runner` is for commands.
    """
    if method not in METHODS:
        raise UserError(f"{method!r} is not a method. {suggest(method, list(METHODS))}")
    files = read_files(Path(model))
    risk_model = open_model(files, str(model))
    risk_model.require_learnt("explain")
    fleet = risk_model.fleet
    changes = changes or {}
    moment = None if at is None else parse_time(str(at), fleet.conventions.zone)
    settings = {name: _value(fleet, name, given) for name, given in changes.items()}
    typed = [wagons] if isinstance(wagons, str) else wagons
    with nullcontext(runner) if runner else Runner() as runner:
        actual = _snapshots(fleet, _open(Path(data), risk_model, typed, runner), typed, moment)
    categories = {
        value: str(changes[name]).strip()
        for name, value in settings.items()
        if fleet.features[name].is_category
    }
    rows = replace(actual, values=actual.values.copy(), categories=actual.categories | categories)
    for name, value in settings.items():
        rows.values[:, fleet.feature_names.index(name)] = value
    fleet.columns.follow_changes(rows.values, [fleet.feature_names.index(name) for name in settings])
    background = open_background(files, risk_model)
    shares = METHODS[method](risk_model, rows.values, background)
    risk = risk_model.risk(rows.values)
    actual_risk = risk_model.risk(actual.values)
    return Explanation(risk_model, method, rows, background, shares, risk, list(changes), actual_risk)


def read_settings(texts: Sequence[str], model: Path) -> Changes:
    """Each is FEATURE=VALUE, where either side may hold an equals sign of its own."""
    names = load_model(model).fleet.feature_names if texts else []
    changes = {}
    for text in texts:
        if "=" not in text:
            raise UserError(f"--set {text}: write FEATURE=VALUE, as in age=3650.")
        matching = [name for name in names if text.startswith(f"{name}=")]
        name = max(matching, key=len, default=text.partition("=")[0])
        changes[name.strip()] = text[len(name) + 1 :]
    return changes


def _open(data: Path, model: RiskModel, typed: Sequence[str] | None, runner: Runner) -> Timelines:
    """A history that has these wagons, in the model's units."""
    fleet = model.fleet
    if not (typed and len(typed) == 1 and is_archive(data)):
        return in_units_of(model, open_timeline(data, fleet, runner=runner))
    archive = open_archive(data)
    own = open_wagon(archive, fleet, _spelled(fleet, typed[0]))
    if not fleet.layout.readings:
        return own
    # One wagon's reports cannot show that a feed has changed its unit.
    return in_units_of(model, own, open_sample(archive, fleet, SAMPLE_EVENTS, LEAST_SAMPLE_WAGONS))


def _value(fleet: FleetConfig, name: str, given: float | str | None) -> float:
    if name not in fleet.features:
        raise UserError(f"The model has no feature {name}. {suggest(name, fleet.feature_names)}")
    text = "" if given is None or given != given else str(given).strip()
    if not text or fleet.features[name].is_category:
        return category_key(text) if text else math.nan
    try:
        value = float(text)
        if math.isfinite(value):
            return value
    except ValueError:
        pass
    raise UserError(f"{name} takes a number such as 1200.5, or nothing for a missing value, not {text!r}.")


def _snapshots(
    fleet: FleetConfig, timelines: Timelines, typed: Sequence[str] | None, moment: int | None
) -> Snapshots:
    moment = timelines.last if moment is None else moment
    numbers = {wagon_id: number for number, wagon_id in enumerate(timelines.wagon_ids)}
    wanted = [_find(fleet, numbers, text) for text in typed or []]
    if wanted:
        timelines = timelines.among(hashes_spanning([timelines.wagon_ids[number] for number in wanted]))
    rows = gather_snapshots(fleet, timelines, [moment], keep_members=True, brief=True)
    if absent := sorted(set(wanted) - set(rows.wagon.tolist())):
        raise UserError(
            f"Wagon {timelines.wagon_ids[absent[0]]} was not in service at {to_iso(moment)}: nothing was "
            "known of it yet, or it was retired. Give another time."
        )
    if typed is not None:
        rows = rows.take(rows.wagon.searchsorted(wanted))
    if not len(rows):
        raise UserError(f"No wagon was in service at {to_iso(moment)}. Give another time.")
    return rows


def _spelled(fleet: FleetConfig, typed: str) -> str:
    try:
        return fleet.conventions.wagon_id(typed)
    except ValueError as error:
        raise UserError(f"{error}.") from None


def _find(fleet: FleetConfig, numbers: dict[str, int], typed: str) -> int:
    try:
        return numbers[_spelled(fleet, typed)]
    except KeyError:
        some = f" Its ids look like {next(iter(numbers))}."
        raise UserError(f"The data has no wagon {typed}.{some}") from None
