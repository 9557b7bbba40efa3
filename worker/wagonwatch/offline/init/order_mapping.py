"""Guessing what is particular to exports of work orders: kinds, statuses, order numbers and lines."""

import re
from typing import Any

import polars as pl

from wagonwatch.adapters.files.columns import squeezed
from wagonwatch.core.config.files import KindWords
from wagonwatch.core.config.mapping import word_key
from wagonwatch.core.naming import plain_name
from wagonwatch.offline.init import vocabulary
from wagonwatch.offline.init.exports import Export, listed

_KINDS = {word: kind for kind, words in vocabulary.KIND_WORDS.items() for word in words.split()}


def kind_in_name(names: list[str]) -> str | None:
    """The one kind of work that a name such as `Breakdowns 2024` tells."""
    for name in names:
        words = plain_name(name).split("_")
        forms = [*words, "".join(words)]
        kinds = {_KINDS.get(form) or _KINDS.get(form.removesuffix("s")) for form in forms} - {None}
        if len(kinds) == 1:
            return kinds.pop()
    return None


def guess_order_mappings(exports: list[Export]) -> None:
    for export in exports:
        _kind_from_name(export)
    failures_apart = any(_constant_kind(export) == "failure" for export in exports)
    for export in exports:
        if export.lacking == ["kind"] and failures_apart:
            export.map("kind", {"value": "repair"})
            export.tasks.append("No column gives the kind of work. Check that every row is a repair.")
        if not (export.keys.get("keep") or export.keys.get("drop")):
            _guess_status(export)
        if not export.is_kept and not export.lacking:
            _guess_order_number(export, is_only_export=len(exports) == 1)


def _constant_kind(export: Export) -> str | None:
    return export.layout.mapping("kind").value


def _kind_from_name(export: Export) -> None:
    if not export.named_kind:
        return
    # In `failures.csv`, a column `Type` whose words are no kinds tells the type of failure.
    headers = export.fields.get("kind", [])
    if not any(squeezed(word) in _KINDS for header in headers for word in export.words(header)):
        export.map("kind", {"value": export.named_kind})
        export.notes.append(f"Going by its name, every row has the kind {export.named_kind}.")


def guess_kinds(exports: list[Export], kept: dict[str, Any]) -> tuple[dict[str, list[str]], list[str]]:
    """`[files.kinds]` with the words that can be guessed added to the user's, and the words that cannot."""
    settled = KindWords.model_validate(kept)
    meanings = settled.word_table()
    kinds = {kind: list(words) for kind, words in settled}
    words: dict[str, str] = {}
    for export in exports:
        if "kind" in export.fields and export.layout.mapping("kind").is_plain:
            words |= {word_key(word): word for word in export.words(export.fields["kind"][0])}
    unknown = []
    for word in words.values():
        if word in meanings:
            continue
        if squeezed(word) in _KINDS:
            kinds[_KINDS[squeezed(word)]].append(word)
        else:
            unknown.append(word)
    return kinds, unknown


def _guess_status(export: Export) -> None:
    for name, header in export.further.items():
        if not re.search(vocabulary.STATUS_COLUMNS, name):
            continue
        words = export.words(header)
        undone = [word for word in words if _is_undone(word)]
        others = [word for word in words if word not in undone]
        if undone and others and not export.is_kept:
            export.keys.setdefault("drop", {})[header] = undone
            export.notes.append(
                f"Orders whose {listed([header])} is {listed(undone)} are dropped, as cancelled or not "
                f"begun. Those with {listed(others)} count."
            )
        elif len(words) > 1 or undone:
            example = f"drop = {{ {listed([header])} = [{listed(undone or words[:1])}] }}"
            export.tasks.append(
                f"Orders count whatever their {listed([header])}: {listed(words)}. If some are cancelled or "
                f"not begun, list them in its section, as in {example}."
            )


def _is_undone(status: str) -> bool:
    in_sap = vocabulary.UNDONE_SAP_STATUSES.intersection(status.split())
    return bool(in_sap) or squeezed(status) in vocabulary.UNDONE_STATUSES


def _guess_order_number(export: Export, *, is_only_export: bool) -> None:
    """A number becomes `event_id` only where no row could then be taken for a correction of another."""
    number = export.header_among(vocabulary.ORDER_NUMBERS)
    fields = export.fields
    if not number or "event_id" in fields:
        return
    line = export.header_among(vocabulary.LINE_NUMBERS)
    dates = fields["time"] + fields.get("recorded_at", [])
    rows = pl.DataFrame(
        {
            "wagon": export.cells(fields["wagon_id"][0]),
            "number": export.cells(number),
            "line": export.cells(line) if line else None,
            "dates": pl.DataFrame([export.cells(header) for header in dict.fromkeys(dates)]).to_struct(),
        }
    ).drop_nulls("number")
    orders = rows.n_unique(["wagon", "number"])
    has_lines = bool(line) and rows.n_unique(["wagon", "number", "line"]) == rows.height
    if not is_only_export:
        obstacle = "another export may use the same numbers"
    elif rows["number"].n_unique() < orders / 2:
        obstacle = "many wagons share each number"
    elif not has_lines and rows.n_unique(["wagon", "number", "dates"]) > orders:
        obstacle = "rows of one number have different dates, and the later would replace the earlier"
    else:
        export.map("event_id", number)
        if has_lines:
            export.map("line", line)
        export.notes.append(f"Rows with the same {listed([number])} are the lines of one order.")
        return
    export.notes.append(
        f"{listed([number])} is not taken for event_id, because {obstacle}. Every row counts."
    )
