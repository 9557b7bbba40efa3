"""Grouping rows by risk, to compare each group's mean risk with the share of it that failed."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.events.batch import Floats

# Alerts come from the top of the ranking, so the bands narrow towards it.
USUAL_QUANTILES = (0.5, 0.8, 0.95, 0.99)


def calibration_bands(risk: Floats, quantiles: Sequence[float] = USUAL_QUANTILES) -> list[NDArray[np.bool_]]:
    """A mask of rows for each band, lowest risk first. Equal risks share a band, and no band is empty."""
    if not len(risk):
        return []
    upper_edges = np.unique(np.quantile(risk, quantiles, method="lower"))
    band_of_row = upper_edges.searchsorted(risk)
    return [band_of_row == band for band in np.unique(band_of_row)]
