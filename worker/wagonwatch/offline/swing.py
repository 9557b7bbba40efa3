"""How far a reading swings by itself, as a load does, or a bearing between standing and running."""

import numpy as np
import polars as pl

from wagonwatch.core.events.batch import Floats, Ints

# A wagon's rarest readings are left out, since they may be faults.
_RARE = 0.01
# A share of the swing, added at each end for wagons and seasons that differ.
_MARGIN = 0.25


def ranges_by_wagon(wagons: Ints, values: Floats) -> Floats:
    """A row for each wagon, with its low and its high. No value may be NaN or an error code."""
    value = pl.col("value")
    by_wagon = pl.DataFrame({"wagon": wagons, "value": values}).group_by("wagon")
    ranges = by_wagon.agg(low=value.quantile(_RARE), high=value.quantile(1 - _RARE))
    return ranges.select("low", "high").to_numpy()


def swing_of(ranges: Floats) -> tuple[float, float]:
    """The lowest and highest value of an ordinary wagon, from the rows that `ranges_by_wagon` gives."""
    low, high = np.median(ranges, axis=0).tolist()
    margin = _MARGIN * (high - low)
    # Adding zero makes -0.0 into 0.0, whichever came first.
    return low - margin + 0.0, high + margin + 0.0
