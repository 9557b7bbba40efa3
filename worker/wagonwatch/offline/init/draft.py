"""A `fleet.toml` in the making: what the user wrote before, with guesses for the rest."""

import re
from pathlib import Path
from typing import Any

from wagonwatch.adapters.files.history import History
from wagonwatch.core.config.files import IGNORE, TABLES
from wagonwatch.core.config.fleet import Outcome, parse_fleet
from wagonwatch.offline.init.events import propose, read_what_can_be
from wagonwatch.offline.init.exports import Export, listed
from wagonwatch.offline.init.mapping import guess_id_format, guess_mapping
from wagonwatch.offline.init.order_mapping import guess_kinds, guess_order_mappings
from wagonwatch.offline.init.reading_features import is_hourly
from wagonwatch.offline.init.toml_text import TomlText

# The commonest keys of each section, with an example and what they are for.
_FLEET_KEYS = {
    "id_format": '"evn" for European vehicle numbers however typed, else "text"',
    "bucket": 'Windows start on a whole day ("1d") or hour ("1h")',
    "timezone": 'Of times that name no zone, as in "Europe/Paris"',
}
_FILES_KEYS = {
    "encoding": ("cp1252", "By default, UTF-8"),
    "date_format": ("%d/%m/%Y", "Needed if no date shows whether the day comes first"),
    "decimal": (",", "Needed if no number shows what 1.234 means"),
    "skip_bad_rows": (True, "By default, a bad row stops the command"),
}
_LABEL_KEYS = {"kind": "What to predict; component and code can narrow it", "horizon_days": "How far ahead"}
_DRAFTED_SECTIONS = ("fleet", "files", "label", "features")
_NAMED_TABLES = ("rules", "work_orders")
# A file with no feature is refused, so the files are first read with this one.
ANY_FEATURE = '[features.age]\ntype = "age"\n'


class Draft:
    """`kept` is the earlier `fleet.toml`, as TOML reads it. All of it stays, but for its features."""

    def __init__(self, folder: Path, exports: list[Export], kept: dict[str, Any]) -> None:
        self._exports = exports
        self._kept = kept
        self._kept_files = kept.get("files", {})
        self.tasks: list[str] = []

        for export in exports:
            guess_mapping(export)
        orders = [export for export in exports if export.table == "maintenance"]
        guess_order_mappings(orders)
        self._kinds, self._unknown_kinds = guess_kinds(orders, self._kept_files.get("kinds", {}))
        self._conventions = {"id_format": guess_id_format(exports), "bucket": "1d", "timezone": "UTC"}
        self._conventions |= kept.get("fleet", {})

        trial = parse_fleet(str(self._reading_sections()) + ANY_FEATURE)
        history, unread = read_what_can_be(folder, exports, trial)
        # Whether the user must fill something in before every row can be read.
        self.is_blocked = bool(unread or self._unknown_kinds)
        if "bucket" not in kept.get("fleet", {}) and is_hourly(history):
            self._conventions["bucket"] = "1h"
        self._label = self._choose_label(history, has_orders=bool(orders))
        read = [export for export in exports if not any(export is other for other in unread)]
        hourly = self._conventions["bucket"] == "1h"
        self.proposals = propose(history, read, Outcome.model_validate(self._label), hourly=hourly)
        self._new_work_orders = {} if "work_orders" in kept else self.proposals.renewals
        self._gather_tasks()

    def _choose_label(self, history: History, *, has_orders: bool) -> dict[str, Any]:
        if "label" in self._kept:
            return dict(self._kept["label"])
        kinds = set(history.maintenance["kind"].unique())
        target = "failure"
        if not has_orders:
            self.tasks.append("Add a maintenance file: training needs past failures.")
        elif "failure" not in kinds and not self.is_blocked:
            target = next((kind for kind in ("defect", "repair") if kind in kinds), target)
            self.tasks.append(
                f"No row is known to be a failure. Check that [label] kind, now {target}, is what to predict."
            )
        return {"kind": [target], "horizon_days": 30}

    def _gather_tasks(self) -> None:
        for export in self._exports:
            if export.lacking:
                export.tasks.append(_lacking_task(export))
            self.tasks += [f"{export.label}: {task}" for task in export.tasks]
        if self._unknown_kinds:
            self.tasks.append(
                f"Under [files.kinds], add each of these words to a list: {listed(self._unknown_kinds)}."
            )
        for component in self._new_work_orders:
            self.tasks.append(
                f"Work on {listed([component])} seems to set some readings back. Under [work_orders], check "
                "which it renews. Give its cost if alerts are to suggest it."
            )

    def text(self) -> str:
        toml = self._reading_sections()
        toml.section("label")
        for key, value in self._label.items():
            toml.put(key, value, _LABEL_KEYS.get(key, ""))
        self._other_sections(toml)
        for name, keys in (self.proposals.features | self._features_of_rules()).items():
            toml.section("features", name)
            toml.put_all(keys)
        toml.blank_line()
        for left_out in self.proposals.left_out:
            toml.comment(f"{left_out.column}, of {left_out.table}, is left out: {left_out.reason}.")
        return str(toml)

    def _reading_sections(self) -> TomlText:
        toml = TomlText()
        toml.comment("Written by `wagonwatch init` from the files in this folder. Check each guess.")
        for task in self.tasks:
            toml.comment(f"TO DO: {task}")
        toml.section("fleet")
        for key, value in self._conventions.items():
            toml.put(key, value, _FLEET_KEYS.get(key, ""))
        toml.section("files")
        toml.put_all({key: value for key, value in self._kept_files.items() if key not in (*TABLES, "kinds")})
        for key, (example, remark) in _FILES_KEYS.items():
            if key not in self._kept_files:
                toml.put(key, example, remark, commented_out=True)
        for export in self._exports:
            siblings = sum(other.table == export.table for other in self._exports)
            _write_export(toml, export, repeated=siblings > 1)
        if self._unknown_kinds or any(self._kinds.values()):
            toml.section("files", "kinds")
            toml.comment(
                "A defect is reported while the wagon still runs. A failure is a breakdown in service."
            )
            for kind, words in self._kinds.items():
                if words or self._unknown_kinds:
                    toml.put(kind, words, "Rows that are not events" if kind == IGNORE else "")
        return toml

    def _other_sections(self, toml: TomlText) -> None:
        if "alerts" not in self._kept:
            toml.blank_line()
            toml.comment("Training chooses the alert thresholds. To fix them yourself:")
            for line in ("[alerts]", "raise_at = 0.30", "clear_at = 0.20"):
                toml.comment(line)
        for section, keys in self._kept.items():
            if section in _NAMED_TABLES:
                for name, inner in keys.items():
                    toml.section(section, name)
                    toml.put_all(inner)
            elif section not in _DRAFTED_SECTIONS:
                toml.section(section)
                toml.put_all(keys)
        for component, readings in self._new_work_orders.items():
            toml.section("work_orders", component)
            toml.put("component", component)
            toml.put("cost", 1000, "Alerts suggest this work once it has a cost", commented_out=True)
            toml.put("renews", readings)

    def _features_of_rules(self) -> dict[str, Any]:
        """The earlier features that a kept rule reads, directly or through a formula."""
        earlier = self._kept.get("features", {})
        formulas = [rule.get("when", "") for rule in self._kept.get("rules", {}).values()]
        needed = {}
        while formulas:
            for name in re.findall(r"\w+", formulas.pop()):
                if name in earlier and name not in needed:
                    needed[name] = earlier[name]
                    formulas.append(earlier[name].get("formula", ""))
        return needed


def _lacking_task(export: Export) -> str:
    fields = " and ".join(export.lacking)
    task = (
        f"Under [files.{export.table}.columns], give the header of {fields}, from: {listed(export.headers)}."
    )
    if "kind" in export.lacking:
        task += ' If all its rows are of one kind, write kind = { value = "repair" }.'
    return task


def _write_export(toml: TomlText, export: Export, *, repeated: bool) -> None:
    keys = dict(export.keys)
    columns = keys.pop("columns", {})
    if keys or export.notes or repeated:
        toml.section("files", export.table, repeated=repeated)
    for note in export.notes:
        toml.comment(note)
    for key, value in keys.items():
        is_one_name = key in ("file", "sheet") and isinstance(value, list) and len(value) == 1
        toml.put(key, value[0] if is_one_name else value)
    if columns or export.lacking:
        toml.section("files", export.table, "columns")
    toml.put_all(columns)
    for name in export.lacking:
        toml.put(name, "", commented_out=True)
