"""From features to a model's columns, the same way in training and in service."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import kernel
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Floats, Ints, category_key
from wagonwatch.core.features.quality import MISSING, OUT_OF_RANGE
from wagonwatch.core.model.card import InputProfile


class Coding:
    """`values` always has the features in the order of `fleet.toml`, and categories as their keys."""

    def __init__(self, fleet: FleetConfig, inputs: Mapping[str, InputProfile]) -> None:
        self.columns = np.array([fleet.feature_names.index(name) for name in inputs])
        unused = InputProfile(missing_share=1)
        profiles = [inputs.get(name, unused) for name in fleet.features]
        self.typical = np.array(
            [category_key(p.commonest) if p.commonest else p.median for p in profiles], float
        )
        self.low = np.array([p.low for p in profiles], float)
        self.high = np.array([p.high for p in profiles], float)
        # The calendar moves on in service, which says nothing against the data.
        kinds = np.array([feature.type for feature in fleet.features.values()])
        self._floor = np.where(kinds == "month", np.nan, self.low)
        self._ceiling = np.where(np.isin(kinds, ("month", "age")), np.nan, self.high)
        self._expected = np.array([p.missing_share == 0 for p in profiles])
        # The sorted keys of each feature's categories, end to end, and where each feature's lie.
        coded = [
            np.array(
                [*map(category_key, p.categories), np.inf] if feature.is_category and p is not unused else []
            )
            for feature, p in zip(fleet.features.values(), profiles, strict=True)
        ]
        self.known, sizes = np.concatenate([np.sort(keys) for keys in coded]), np.array([*map(len, coded)])
        self.known_spans = np.stack([sizes.cumsum() - sizes, sizes.cumsum()], axis=1)
        self._codes = np.concatenate([np.argsort(keys) for keys in coded]).astype(float)
        # LightGBM reads a missing value as 0 in a column that was always there in training.
        self._fills = np.where(self._expected, self.typical, np.nan)

    def encode(self, values: Floats) -> Floats:
        return _encode(
            self._checked(values), self.columns, self._fills, self.known, self.known_spans, self._codes
        )

    def doubts(self, values: Floats, found: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Add what is unlike the training rows to the doubts already `found`."""
        outside = (values < self._floor) | (values > self._ceiling)
        unlike = outside * np.uint8(OUT_OF_RANGE) + (self._expected & np.isnan(values)) * np.uint8(MISSING)
        return np.where(found, found, unlike)

    def _checked(self, values: Floats) -> Floats:
        if values.shape[1:] != self.typical.shape:
            raise ValueError(f"Expected an array of shape (rows, {len(self.typical)}), not {values.shape}.")
        return (
            values
            if values.flags.carray and values.dtype == np.float64
            else np.array(values, float, order="C")
        )


@kernel()
def _encode(
    values: Floats, columns: Ints, fills: Floats, known: Floats, spans: Ints, codes: Floats
) -> Floats:
    encoded = np.empty((len(values), len(columns)))
    for row in range(len(values)):
        for column, j in enumerate(columns):
            value, low, high = values[row, j], spans[j, 0], spans[j, 1]
            if np.isnan(value):
                value = fills[j]
            if low < high:
                at = min(low + np.searchsorted(known[low:high], value), high - 1)
                value = codes[at] if known[at] == value else np.nan
            encoded[row, column] = value
    return encoded
