"""One reading over time, as far back as a wagon's record keeps it, and in the model's unit."""

from typing import Literal, NamedTuple

import numpy as np

from wagonwatch.core.compiled.jit import kernel
from wagonwatch.core.events.batch import Floats, Ints
from wagonwatch.core.features.types.sensors import Last, Max, Min, Sum
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state import record as rec
from wagonwatch.core.state import windows
from wagonwatch.core.state.plausibility import has_one_unit, in_model_unit, is_sensor_fault
from wagonwatch.core.state.record import Record, Rows
from wagonwatch.core.times import NEVER
from wagonwatch.core.units.changes import Units

Statistic = Literal["highest", "lowest", "mean", "total", "value"]

_STATISTICS: dict[type, Statistic] = {Max: "highest", Min: "lowest", Sum: "total"}
_LOW, _HIGH, _MEAN = range(3)


class Points(NamedTuple):
    times: Ints
    # Each is NaN where there is none.
    values: Floats
    faults: Floats


class _Buckets(NamedTuple):
    times: Ints
    counts: Floats
    # A row for each bucket, with the columns _LOW, _HIGH and _MEAN.
    levels: Floats


class ReadingSeries:
    """Sums up each bucket as `feature` does, which is in `column` of `FeatureColumns`."""

    def __init__(self, scoring: Scoring, units: Units, column: int, feature: Last) -> None:
        self.name = feature.reading
        self.units = units
        self._specs = scoring.checks(units).bounded[column : column + 1]
        self._layout = scoring.layout
        self._column = self._layout.reading_columns[self.name]
        self._width = self._layout.readings[self._column].width
        self.statistic: Statistic = _STATISTICS.get(type(feature), "mean") if self._width else "value"

    def points(self, record: Record) -> Points:
        times, counts, levels = self._buckets(record) if self._width else self._single_values(record)
        faults = np.full(len(times), np.nan)
        _clean(record, self._specs, times, self._layout.bucket_span if self._width else 1, levels, faults)
        values = levels[:, {"highest": _HIGH, "lowest": _LOW}.get(self.statistic, _MEAN)]
        if self.statistic == "total":
            values = values * np.where(np.isnan(faults), counts, 1)
        return Points(times, values, faults)

    def _buckets(self, record: Record) -> _Buckets:
        rows = rec.read_rows(record, rec.WINDOWS + self._column, np.dtype((np.float64, (self._width,))))
        counts = rows[:, windows.COUNT]
        return _Buckets(
            rows[:, windows.BUCKET].astype(np.int64) * self._layout.bucket_span,
            counts,
            np.column_stack([rows[:, windows.LOW], rows[:, windows.HIGH], rows[:, windows.SUM] / counts]),
        )

    def _single_values(self, record: Record) -> _Buckets:
        """With no window, a record has the latest value, and those that can still be corrected."""
        latest = rec.read_rows(record, rec.CELLS, rec.CELL)[self._layout.reading_cell(self.name)]
        pairs = {(int(latest["time"]), float(latest["value"]))}
        row = np.dtype([("event", rec.UNDO_ROW), ("readings", np.float64, (len(self._layout.readings),))])
        for table in (rec.UNDO_FREQUENT, rec.UNDO_RARE):
            kept = rec.read_rows(record, table, row)
            for one in kept[kept["event"]["cancelled"] == 0]:
                pairs.add((int(one["event"]["time"]), float(one["readings"][self._column])))
        known = sorted((time, value) for time, value in pairs if time != NEVER and not np.isnan(value))
        values = np.array([value for _, value in known], float)
        times = np.array([time for time, _ in known], np.int64)
        return _Buckets(times, np.ones(len(known)), np.column_stack([values, values, values]))


@kernel()
def _clean(record: Record, specs: Rows, times: Ints, span: int, levels: Floats, faults: Floats) -> None:
    """Convert `levels` to the model's unit, and move a sensor's faults from them to `faults`."""
    spec = specs[0]
    for i in range(len(times)):
        if not has_one_unit(record, spec, times[i], times[i] + span - 1):
            # The bucket may mix two units.
            levels[i] = np.nan
            continue
        good = np.nan
        for level in (_LOW, _HIGH, _MEAN):
            levels[i, level] = in_model_unit(record, spec, times[i], levels[i, level])
        for level in (_LOW, _HIGH):
            if is_sensor_fault(spec, levels[i, level]):
                faults[i] = levels[i, level]
            else:
                good = levels[i, level]
        # As for a feature, only the other extreme is still known of a bucket that holds a fault.
        if not np.isnan(faults[i]):
            levels[i] = good
