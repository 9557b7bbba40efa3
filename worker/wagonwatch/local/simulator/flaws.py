"""Late, repeated and malformed rows. Once all are in, the events that stand are those of the clean feed."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from wagonwatch.adapters.files.history import TIME
from wagonwatch.core.errors import UserError
from wagonwatch.local.simulator.effects import NAMES

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
LATEST_SECONDS = 30 * 86_400

_CORRECTED_SHARE = 0.2
_CANCELLED_SHARE = 0.1

_ID = pl.col("wagon_id")
_OTHER_DIGIT = ((_ID.str.tail(1).cast(pl.Int8) + 1) % 10).cast(pl.String)
_SPOILERS = {
    "wagon_id has a wrong check digit": (_ID.str.head(11) + _OTHER_DIGIT).alias("wagon_id"),
    "time is not a date": pl.col("time").str.replace(r"-\d\d-\d\dT", "-02-30T"),
    "odometer_km is negative": pl.lit("-1.0").alias("odometer_km"),
    "bearing_temp_c is not a number": pl.lit("sensor fault").alias("bearing_temp_c"),
    "kind is unknown": pl.lit("repainted").alias("kind"),
}


@dataclass(frozen=True)
class Flaws:
    """Each is a share of the telemetry and maintenance rows."""

    late: float = 0
    repeated: float = 0
    malformed: float = 0

    def __post_init__(self) -> None:
        for name, share in vars(self).items():
            if not 0 <= share <= 1:
                raise UserError(f"--{name} is a share of the rows: give 0 to 1, not {share}.")

    def apply(
        self, rows: pl.DataFrame, end: datetime, random: np.random.Generator
    ) -> tuple[pl.DataFrame, list[tuple[str, pl.DataFrame]]]:
        """The valid rows, and for each cause, further rows as text that are not events."""
        spoiled = _spoil(_some(rows, self.malformed, random), random) if self.malformed else []
        if self.late:
            rows = _delay(rows, self.late, end, random)
        if self.repeated:
            rows = pl.concat([rows, _some(rows, self.repeated, random)])
        if self.late or self.repeated:
            rows = rows.sort(pl.coalesce("recorded_at", "time"), maintain_order=True)
        return rows, spoiled


def _some(rows: pl.DataFrame, share: float, random: np.random.Generator) -> pl.DataFrame:
    return rows.filter(random.random(rows.height) < share)


def _delay(rows: pl.DataFrame, share: float, end: datetime, random: np.random.Generator) -> pl.DataFrame:
    chosen = random.random(rows.height) < share
    prompt = rows.filter(~chosen)
    late = rows.filter(chosen)
    time = pl.col("time")
    room = (pl.lit(end, TIME) - time).dt.total_seconds().clip(upper_bound=LATEST_SECONDS)
    delay = (room * pl.Series(random.random(late.height)) ** 2).cast(pl.Int64) + 1
    late = late.with_columns(recorded_at=time + pl.duration(seconds=delay))
    if "kind" not in rows:
        return pl.concat([prompt, late])

    # A first entry, made at once, that the late row corrects: a day too early, and on another component.
    next_component = dict(zip(NAMES, NAMES[1:] + NAMES[:1], strict=True))
    mistaken = _some(late, _CORRECTED_SHARE, random).with_columns(
        time=time - pl.duration(days=1),
        recorded_at=time,
        component=pl.col("component").replace(next_component),
    )
    # A failure that never happened, and its withdrawal.
    false = _some(late, _CANCELLED_SHARE, random).with_columns(
        event_id=pl.col("event_id") + "B", kind=pl.lit("failure"), code=pl.lit("in_service")
    )
    entered = false.with_columns(recorded_at=pl.lit(None, TIME))
    return pl.concat([prompt, mistaken, late, entered, false.with_columns(cancelled=True)])


def _spoil(rows: pl.DataFrame, random: np.random.Generator) -> list[tuple[str, pl.DataFrame]]:
    text = rows.with_columns(pl.col(TIME).dt.to_string(TIME_FORMAT)).cast(pl.String)
    ways = [(cause, spoiler) for cause, spoiler in _SPOILERS.items() if spoiler.meta.output_name() in rows]
    way = random.integers(0, len(ways), rows.height)
    return [(cause, text.filter(way == n).with_columns(spoiler)) for n, (cause, spoiler) in enumerate(ways)]
