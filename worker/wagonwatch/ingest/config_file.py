"""Reading `sources.toml`: each source is laid over its preset, and then checked as a whole."""

import re
import tomllib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from wagonwatch.core.config.files import Table
from wagonwatch.core.config.messages import validated
from wagonwatch.core.errors import UserError, suggest
from wagonwatch.core.features.feature import Section
from wagonwatch.ingest.config import (
    ALL,
    DISTANCES,
    GROUPS,
    TIMES,
    MessageField,
    Part,
    Source,
    own_fields,
    required_fields,
)
from wagonwatch.ingest.omissions import Omissions
from wagonwatch_schemas.events import KINDS

_LENGTHS = ("m", "km", "miles")


class _File(Section):
    sources: dict[str, dict[str, Any]]


def preset_names() -> list[str]:
    found = files("wagonwatch.ingest").joinpath("presets").iterdir()
    return sorted(file.name.removesuffix(".toml") for file in found)


def preset_text(name: str) -> str:
    if name not in preset_names():
        raise UserError(f"{name!r} is not a preset. {suggest(name, preset_names())}")
    return files("wagonwatch.ingest").joinpath("presets", f"{name}.toml").read_text(encoding="utf-8")


def read_sources(file: Path) -> dict[str, Source]:
    document = _read_toml(file)
    if not document.get("sources"):
        validated(_File, {"sources": {}} | document, file.name)
        raise UserError(f"{file.name} has no source. Start one with a line such as [sources.boxes].")
    tables = validated(_File, document, file.name).sources
    sources = {name: _read_source(name, table, file) for name, table in tables.items()}
    owners: dict[str, str] = {}
    for name, source in sources.items():
        if source.path and owners.setdefault(source.path, name) != name:
            raise UserError(
                f"{file.name}: sources.{name}.path: {owners[source.path]} has it too. "
                "Change one, or make this mapping one of that source's parts."
            )
    return sources


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise UserError(f"{file.name} is not valid TOML in UTF-8: {error}.") from None


def _read_source(name: str, own: dict[str, Any], file: Path) -> Source:
    where = f"{file.name}: sources.{name}"
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise UserError(f"{where}: a source's name takes up to 64 letters, digits, dashes and underscores.")
    try:
        preset = _spelled_out(_read_preset(own.get("preset"), file.parent))
    except UserError as error:
        raise UserError(f"{where}.preset: {error}") from None
    table = _overlaid(preset, _spelled_out(own))
    if "fields" not in own and "into" not in preset and own.get("into") in list(GROUPS):
        table["fields"] = _fields_by_name(own["into"]) | table.get("fields", {})
    source = validated(Source, table, file.name, ("sources", name))
    source = source.model_copy(update={"parts": _inheriting(source)})
    has_devices = bool(source.devices and source.devices.file)
    places = [where, *(f"{where}.parts.{part}" for part in source.parts)]
    for place, part in zip(places, source.all_parts, strict=True):
        for key, remedy in _mistakes(part, has_devices):
            raise UserError(f"{place}.{key}: {remedy}.")
    secret = Omissions(source.passphrase_keys)
    for step in (step for route in source.routes for step in route.steps):
        if type(step) is str and step in secret:
            raise UserError(
                f"{where}.passphrase: every key named {step} would be omitted, but the mapping reads one. "
                "Have the sender rename it, or use a token."
            )
    if source.devices and source.devices.file:
        devices = source.devices.model_copy(update={"file": str(file.parent / source.devices.file)})
        source = source.model_copy(update={"devices": devices})
    return source


def _read_preset(name: Any, folder: Path) -> dict[str, Any]:
    if name is None:
        return {}
    if not str(name).endswith(".toml"):
        return tomllib.loads(preset_text(str(name)))
    if not (folder / name).is_file():
        raise UserError(f"there is no file {name} in {folder}. Make one with --show-preset.")
    return _read_toml(folder / name)


def _fields_by_name(table: Table) -> dict[str, Any]:
    """The mapping for messages that already have Wagonwatch's names."""
    group = GROUPS[table]
    return {name: {"path": name} for name in own_fields(table)} | {group: {ALL: {"path": group}}}


def _spelled_out(part: Any) -> Any:
    """With every field as a table, so that a user's keys can be laid over a preset's."""
    if not isinstance(part, dict):
        return part
    part = dict(part)
    if isinstance(part.get("parts"), dict):
        part["parts"] = {name: _spelled_out(inner) for name, inner in part["parts"].items()}
    if isinstance(part.get("fields"), dict):
        part["fields"] = {
            name: _as_group(given) if name in GROUPS.values() else _as_field(given)
            for name, given in part["fields"].items()
        }
    return part


def _as_field(given: Any) -> Any:
    return given if isinstance(given, dict) or given is False else {"path": given}


def _as_group(given: Any) -> Any:
    if isinstance(given, dict):
        return {name: _as_field(field) for name, field in given.items()}
    return {ALL: _as_field(given)} if isinstance(given, str) else given


def _overlaid(preset: dict[str, Any], own: dict[str, Any], is_field: bool = False) -> dict[str, Any]:
    """`false` removes a key. A field with a new path or value keeps nothing of the preset's."""
    if is_field and own.keys() & {"path", "value"}:
        return own
    merged = dict(preset)
    for key, value in own.items():
        below = merged.get(key)
        if value is False and (below is not None or not is_field):
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(below, dict):
            merged[key] = _overlaid(below, value, key != "long" and bool(below.keys() & {"path", "value"}))
        elif key == "omit" and below:
            # Adding a name must not bring a secret back.
            merged[key] = [*_listed(below), *_listed(value)]
        else:
            merged[key] = value
    return merged


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _inheriting(source: Source) -> dict[str, Part]:
    """A part has its source's `into` and `wagon_id`, unless it gives its own."""
    parts = {}
    for name, part in source.parts.items():
        fields = part.fields.model_copy(update={"wagon_id": part.fields.wagon_id or source.fields.wagon_id})
        parts[name] = part.model_copy(update={"into": part.into or source.into, "fields": fields})
    return parts


def _mistakes(part: Part, has_devices: bool) -> Iterator[tuple[str, str]]:
    """Each is a key, and its remedy."""
    if part.into is None:
        yield "into", 'is missing. Give "wagons", "telemetry" or "maintenance"'
        return
    known = [*own_fields(part.into), GROUPS[part.into]]
    for name, field in part.fields:
        if field and name not in known:
            yield f"fields.{name}", f"{part.into} has no such field. Use one of: {', '.join(known)}"
        if isinstance(field, MessageField):
            yield from ((f"fields.{name}", remedy) for remedy in _misfits(name, field))
    for name, field in part.fields.readings.items():
        if field.is_time:
            yield f"fields.readings.{name}", "a reading is a number, so remove its format or timezone"
    for name in required_fields(part.into):
        if not getattr(part.fields, name) and not (name == "wagon_id" and has_devices):
            yield f"fields.{name}", f'is missing. Give its path in the message, as in {name} = "data.{name}"'
    if part.long and part.into != "telemetry":
        yield "long", "only telemetry has readings. Remove it"
    if part.before and part.into != "wagons" and not part.fields.event_id:
        yield "fields.event_id", "is missing. A change can correct an event only under its id"


def _misfits(name: str, field: MessageField) -> Iterator[str]:
    if field.is_time and name not in TIMES:
        yield "it is not a time, so remove its format or timezone"
    if field.is_numeric and name not in DISTANCES:
        yield "it is not a number, so remove its scale, offset, unit or format"
    if field.unit and field.unit not in _LENGTHS:
        yield f"its unit must be one of: {', '.join(_LENGTHS)}"
    if name == "kind":
        for word in [*field.words, field.default, None if field.words else field.value]:
            if word and word.lower() not in KINDS:
                yield f"{word!r} is not a kind. Use one of: {', '.join(KINDS)}"
