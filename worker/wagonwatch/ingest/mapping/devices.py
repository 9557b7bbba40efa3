"""Which wagon a box was on, and when."""

import csv
from collections import defaultdict
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from wagonwatch.core.errors import UserError
from wagonwatch.core.naming import plain_name
from wagonwatch.core.times import FOREVER, NEVER, parse_time, to_micros


class _Fitting(NamedTuple):
    start: int
    end: int
    wagon_id: str


class DeviceTable:
    """A CSV file with the columns `device`, `wagon_id`, and optionally `from` and `until`."""

    def __init__(self, file: Path, zone: tzinfo | None) -> None:
        self.file = file
        self._zone = zone or UTC
        self._version: tuple[int, int] | None = None
        self._fittings: dict[str, list[_Fitting]] = {}
        self.refresh()

    def refresh(self) -> None:
        """Read the file if it has changed. After a `UserError`, the last good table stays in use."""
        try:
            status = self.file.stat()
            version = (status.st_mtime_ns, status.st_size)
            if version != self._version:
                self._version = version
                self._fittings = self._read()
        except (OSError, UnicodeError, csv.Error) as error:
            raise UserError(f"Cannot read the table of devices {self.file}: {error}.") from None

    def wagon_at(self, device: str, time: datetime | None) -> str | None:
        """A box stays on a wagon until `until`, or until its next row. With no time, the last row holds."""
        moment = FOREVER - 1 if time is None else to_micros(time, self._zone)
        for fitting in reversed(self._fittings.get(device, ())):
            if fitting.start <= moment:
                return fitting.wagon_id if moment < fitting.end else None
        return None

    def _read(self) -> dict[str, list[_Fitting]]:
        fittings: defaultdict[str, dict[int, _Fitting]] = defaultdict(dict)
        with self.file.open(encoding="utf-8-sig", newline="") as lines:
            reader = csv.reader(lines)
            headers = [plain_name(header) for header in next(reader, [])]
            if not {"device", "wagon_id"} <= set(headers) <= {"device", "wagon_id", "from", "until"}:
                raise UserError(f"{self.file.name} must have the header device,wagon_id,from,until.")
            for cells in filter(any, reader):
                row = dict(zip(headers, map(str.strip, cells), strict=False))
                try:
                    fitting = self._fitting(row)
                    if fittings[row["device"]].setdefault(fitting.start, fitting) != fitting:
                        raise UserError("another row has this device from the same time. Keep one.")
                except UserError as error:
                    raise UserError(f"{self.file.name}, line {reader.line_num}: {error}") from None
        return {device: sorted(own.values()) for device, own in fittings.items()}

    def _fitting(self, row: dict[str, str]) -> _Fitting:
        if not row.get("device") or not row.get("wagon_id"):
            raise UserError("give both a device and a wagon_id.")
        start = parse_time(row["from"], self._zone) if row.get("from") else NEVER
        end = parse_time(row["until"], self._zone) if row.get("until") else FOREVER
        return _Fitting(start, end, row["wagon_id"])
