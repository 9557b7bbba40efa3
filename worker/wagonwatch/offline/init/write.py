"""Writing a first `fleet.toml` for a data folder."""

import json
import re
import shlex
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wagonwatch.adapters.files import read_history
from wagonwatch.adapters.files.columns import squeezed
from wagonwatch.core.config.files import Source, Table
from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.config.mapping import word_key
from wagonwatch.core.errors import UserError
from wagonwatch.core.naming import plain_name, vehicle_number
from wagonwatch.offline.init import features
from wagonwatch.offline.init.survey import SurveyedTable, survey
from wagonwatch.offline.init.vocabulary import KIND_WORDS
from wagonwatch_schemas.events import KINDS

_DISTANCES = ("odometer_km", "distance_km")
_LISTED = 30


def write_fleet(folder: Path, *, force: bool = False, encoding: str = "utf-8") -> str:
    """Write the file, and return what to tell the user."""
    path = folder / "fleet.toml"
    if path.exists() and not force:
        raise UserError(f"{path} exists. Edit it, or replace it with --force.")
    try:
        Source(encoding=encoding)
    except ValidationError:
        raise UserError(f"--encoding: {encoding!r} is not an encoding. Use a name such as cp1252.") from None
    tables, notes = survey(folder, encoding)
    if not tables:
        raise UserError(
            "\n".join([f"{folder} has no wagons.csv, telemetry.csv, maintenance.csv or the like.", *notes])
        )
    draft = _Draft(tables, encoding)
    used = [f"  {table}: {', '.join(Path(s.name).name for s in f.sheets)}" for table, f in tables.items()]
    text, to_do, unreadable = "\n".join(draft.lines) + "\n", draft.to_do, draft.unreadable
    del draft, tables  # The trial reads the files again.
    fleet = parse_fleet(text)
    path.write_text(text, encoding="utf-8")
    if not unreadable:
        try:
            read_history(folder, fleet)
        except UserError as error:
            to_do.append(str(error))
    report = [f"Wrote {path} with {len(fleet.features)} features, from:", *used, *notes]
    if to_do:
        report += ["Left for you:", *(f"- {task}" for task in to_do)]
    report.append(f"{'Then' if to_do else 'Next'}: wagonwatch train {shlex.quote(str(folder))} --out model")
    return "\n".join(report)


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _listed(words: list[str]) -> str:
    more = f" and {len(words) - _LISTED} more" if len(words) > _LISTED else ""
    return ", ".join(_toml(word[:60]) for word in words[:_LISTED]) + more


class _Draft:
    def __init__(self, tables: dict[Table, SurveyedTable], encoding: str) -> None:
        self.tables = tables
        self.lines: list[str] = []
        self.to_do: list[str] = []
        # The files cannot be read until the user has filled something in.
        self.unreadable = False
        self.names = {"wagon_id", "as_of", "risk", "base_log_odds"}
        self.hourly = "telemetry" in tables and features.is_hourly(tables["telemetry"])

        self.say("Written by `wagonwatch init` from the files in this folder. Check each guess.")
        self._conventions()
        self._files(encoding)
        for found in tables.values():
            self._source(found)
        kinds = self._kinds()
        self._label(kinds)
        self._features(kinds)

    def say(self, remark: str) -> None:
        printable = "".join(c if c.isprintable() else " " for c in remark)
        self.lines += textwrap.wrap(printable, 100, initial_indent="# ", subsequent_indent="# ")

    def ask(self, task: str) -> None:
        self.say(f"TO DO: {task}")
        self.to_do.append(task)

    def section(self, name: str) -> None:
        self.lines += ["", f"[{name}]"]

    def put(self, key: str, value: Any, remark: str = "", *, off: bool = False) -> None:
        line = f"{'# ' if off else ''}{key} = {_toml(value)}"
        self.lines.append(f"{line:<28}  # {remark}" if remark else line)

    def _conventions(self) -> None:
        ids = {wagon for found in self.tables.values() for wagon in found.words("wagon_id", 1000)}
        valid = 0
        for wagon in ids:
            with suppress(ValueError):
                valid += bool(vehicle_number(wagon))
        # One number in ten has the right check digit by chance.
        id_format = "evn" if valid > 0.8 * len(ids) else "text"
        self.section("fleet")
        self.put("id_format", id_format, '"evn" for European vehicle numbers however typed, else "text"')
        self.put(
            "bucket", "1h" if self.hourly else "1d", 'Windows start on a whole day ("1d") or hour ("1h")'
        )
        self.put("timezone", "UTC", 'Of times that name no zone, as in "Europe/Paris"')

    def _files(self, encoding: str) -> None:
        self.section("files")
        plain = encoding == "utf-8"
        self.put("encoding", "cp1252" if plain else encoding, "By default, UTF-8", off=plain)
        self.put("date_format", "%d/%m/%Y", "Needed if no date shows whether the day comes first", off=True)
        self.put("decimal", ",", "Needed if no number shows what 1.234 means", off=True)
        self.put("skip_bad_rows", True, "By default, a bad row stops the command", off=True)

    def _source(self, found: SurveyedTable) -> None:
        name = f"files.{found.table}"
        distances = [found.headers[found.positions[n][0]] for n in _DISTANCES if n in found.positions]
        unsure = [header for header in distances if not re.search("km|kilom", squeezed(header))]
        if found.files or found.title or unsure:
            self.section(name)
        if found.files:
            self.put("file", found.files if found.files[1:] else found.files[0])
        if found.title:
            self.put("sheet", found.title)
        if unsure == distances and any(squeezed(header).endswith(("miles", "mi")) for header in unsure):
            self.put("distance_unit", "miles")
        elif unsure:
            self.ask(
                f'{_listed(unsure)} is read as km. For miles, set distance_unit = "miles" under [{name}].'
            )
            self.put("distance_unit", "miles", off=True)
        if found.mapping or found.lacking:
            self.section(f"{name}.columns")
        for column, headers in found.mapping.items():
            self.put(column, list(headers) if headers[1:] else headers[0])
        if found.lacking:
            self.unreadable = True
            lacking = " and ".join(found.lacking)
            self.ask(f"Under [{name}.columns], give the header of {lacking}, from: {_listed(found.headers)}.")
        for column in found.lacking:
            self.put(column, "", off=True)

    def _kinds(self) -> list[str]:
        if "maintenance" not in self.tables:
            return []
        orders = self.tables["maintenance"]
        known = {word: kind for kind, listed in KIND_WORDS.items() for word in listed.split()}
        header = [orders.headers[position] for position in orders.positions.get("kind", ())]
        meant: dict[str | None, dict[str, str]] = {}
        for word in orders.words("kind").unique().sort():
            if word not in header:
                meant.setdefault(known.get(squeezed(word)), {}).setdefault(word_key(word), word)
        own = {kind: [w for key, w in meant.get(kind, {}).items() if key != kind] for kind in KINDS}
        unknown = list(meant.get(None, {}).values())
        if unknown or any(own.values()):
            self.section("files.kinds")
            self.say("A defect is reported while the wagon still runs. A failure is a breakdown in service.")
            for kind, listed in own.items():
                if listed or unknown:
                    self.put(kind, listed)
        if unknown:
            self.unreadable = True
            self.put("ignore", [], "Rows that are not events")
            self.ask(f"Under [files.kinds], add each of these words to a list: {_listed(unknown)}.")
        return [kind for kind in KINDS if kind in meant]

    def _label(self, kinds: list[str]) -> None:
        self.section("label")
        stand_in = None if self.unreadable else next((k for k in ("defect", "repair") if k in kinds), None)
        target = "failure" if "failure" in kinds else stand_in or "failure"
        if "maintenance" not in self.tables:
            self.ask("Add a maintenance file: training needs past failures.")
        elif "failure" not in kinds and not self.unreadable:
            self.ask(
                f"No row is known to be a failure. Check that [label] kind, now {target}, is what to predict."
            )
        self.put("kind", [target], "What to predict; component and code can narrow it")
        self.put("horizon_days", 30, "How far ahead")
        self.lines.append("")
        self.say("Training chooses the alert thresholds. To fix them yourself:")
        self.lines += ["# [alerts]", "# raise_at = 0.30", "# clear_at = 0.20"]

    def _features(self, kinds: list[str]) -> None:
        telemetry = self.tables.get("telemetry")
        distance = telemetry is not None and any(len(telemetry.words(name, 100)) for name in _DISTANCES)
        self._add(features.from_register(self.tables.get("wagons")))
        if orders := self.tables.get("maintenance"):
            self._add(features.from_maintenance(orders, kinds, distance=distance))
        if telemetry:
            self._add(features.from_telemetry(telemetry, distance=distance, hourly=self.hourly))

    def _add(self, proposals: Iterable[features.Proposal]) -> None:
        for proposal in proposals:
            if isinstance(proposal, str):
                self.lines.append("")
                self.say(proposal)
                continue
            name, keys = proposal
            name = re.sub(r"^shap_", "wagon_shap_", plain_name(name))
            while name in self.names:
                name += "_2"
            self.names.add(name)
            self.section(f"features.{_key(name)}")
            for key, value in keys.items():
                self.put(key, value)
