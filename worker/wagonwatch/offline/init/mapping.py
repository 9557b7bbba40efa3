"""Guessing which column of an export is which field."""

import re
from contextlib import suppress
from itertools import combinations

from wagonwatch.adapters.files.columns import squeezed
from wagonwatch.adapters.files.ids import fitting_id_format, without_float_endings
from wagonwatch.core.config.mapping import WHOLE_MONTH
from wagonwatch.core.naming import vehicle_number
from wagonwatch.offline.init import vocabulary
from wagonwatch.offline.init.exports import Export, listed
from wagonwatch.offline.init.proposals import is_coded, not_dates, not_numbers

_DISTANCES = ("odometer_km", "distance_km")
_SAMPLE = 5000
# More different words than this among a column's numbers are content, and no marks for a missing value.
_MOST_MARKS = 5


def guess_mapping(export: Export) -> None:
    """Fill in the export's section. In one that the user wrote, only the required fields that it lacks."""
    _guess_columns(export)
    if export.is_kept:
        return
    _guess_time(export)
    if export.table == "telemetry":
        _guess_long(export)
    _guess_distance_unit(export)
    _guess_missing_marks(export)


def guess_id_format(exports: list[Export]) -> str:
    id_sets = [
        set(without_float_endings(export.cells(header).drop_nulls().unique()))
        for export in exports
        for header in export.fields.get("wagon_id", [])
    ]
    ids = sorted(set().union(*id_sets))
    sample = ids[:: 1 + len(ids) // _SAMPLE]
    valid = 0
    for wagon in sample:
        with suppress(ValueError):
            valid += bool(vehicle_number(wagon))
    # One number in ten has the right check digit by chance.
    if valid > 0.8 * len(sample):
        return "evn"
    # Where the files spell ids differently, so will live messages, and only a format joins those.
    spelled_differently = any(one and other and not one & other for one, other in combinations(id_sets, 2))
    return (fitting_id_format(ids) or "text") if spelled_differently else "text"


def _guess_columns(export: Export) -> None:
    for name, known in vocabulary.COLUMNS[export.table].items():
        if export.is_kept and name not in export.lacking:
            continue
        header = export.header_among(known)
        if header and squeezed(header) != squeezed(name) and name not in export.fields:
            export.map(name, header)


def _guess_time(export: Export) -> None:
    if export.table == "wagons":
        return
    if "time" in export.lacking:
        _take_only_date(export)
    day = export.header_among(vocabulary.DAY_COLUMNS)
    clock = export.header_among(vocabulary.CLOCK_COLUMNS)
    if day and clock:
        sample = export.cells(clock, 100).drop_nulls()
        if len(sample) and sample.str.contains(r"^(1899-12-3\d|\d\d?:\d\d)").all():
            export.map("time", [day, clock])
    month = export.header_among(vocabulary.MONTH_COLUMNS)
    if month and export.fields.get("time") == [month]:
        export.map("time", {"path": month, "format": WHOLE_MONTH})


def _take_only_date(export: Export) -> None:
    dates = []
    for name, header in export.further.items():
        sample = export.cells(header, _SAMPLE).drop_nulls()
        is_date = not_dates(sample) == [] and not_numbers(sample) is None
        if is_date and not re.search(f"{vocabulary.DUE}|{vocabulary.BIRTH}", name):
            dates.append(header)
    if len(dates) == 1:
        export.map("time", dates[0])
        export.notes.append(f"{listed(dates)} is taken for the time, as no other column could be.")


def _guess_long(export: Export) -> None:
    value = export.header_among(vocabulary.VALUE_COLUMNS)
    signal = export.header_among(
        [name for name in vocabulary.SIGNAL_COLUMNS if name != squeezed(value or "")]
    )
    places = [header for header in export.headers if squeezed(header) in vocabulary.PLACE_COLUMNS]
    parts = [signal, *places] if signal else places
    if not value or not parts:
        return
    export.keys["long"] = {"name": parts if parts[1:] else parts[0], "value": value}
    export.notes.append(f"Each row holds one reading, which is named by {listed(parts)}.")
    signals = {squeezed(word): word for word in export.words(signal)} if signal and not places else {}
    for name in _DISTANCES:
        known = next((key for key in vocabulary.COLUMNS["telemetry"][name] if key in signals), None)
        if known and known != squeezed(name) and name not in export.fields:
            export.map(name, signals[known])


def _guess_distance_unit(export: Export) -> None:
    mapped = export.keys.get("columns", {})
    headers = [mapped.get(name, name) for name in _DISTANCES if name in mapped or name in export.fields]
    unsure = [header for header in headers if not re.search("km|kilom", squeezed(header))]
    if unsure == headers and any(squeezed(header).endswith(("miles", "mi")) for header in unsure):
        export.keys["distance_unit"] = "miles"
    elif unsure:
        export.tasks.append(
            f'{listed(unsure)} is read as km. For miles, set distance_unit = "miles" in its section.'
        )


def _guess_missing_marks(export: Export) -> None:
    """A word such as `FAULT` among numbers stands for no value, unless a column of text uses it too."""
    marks: dict[str, str] = {}
    text_columns = []
    for header in export.headers:
        sample = export.cells(header, _SAMPLE).drop_nulls()
        if is_coded(header.casefold(), sample) or not_numbers(sample) is None:
            text_columns.append(header)
        elif header in export.further.values() and not _is_stored_as_numbers(export, header):
            strays = not_numbers(export.cells(header).drop_nulls()) or []
            words = [word for word in strays if word != header and not re.search(r"\d", word)]
            if len(words) <= _MOST_MARKS:
                marks |= dict.fromkeys(words, header)
    for word, header in marks.items():
        if not any(word in export.cells(other) for other in text_columns):
            export.keys.setdefault("missing", []).append(word)
            export.notes.append(
                f"{listed([word])}, among the numbers of {listed([header])}, is read as no value."
            )


def _is_stored_as_numbers(export: Export, header: str) -> bool:
    position = export.headers.index(header)
    return all(sheet.cells.is_empty() or sheet.cells.dtypes[position].is_numeric() for sheet in export.sheets)
