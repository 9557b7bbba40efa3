"""From features to a model's columns, the same way in training and in service."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import kernel
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Floats, Ints
from wagonwatch.core.features.quality import ISSUES, MISSING, OUT_OF_RANGE, UNSEEN_CATEGORY
from wagonwatch.core.model.card import InputProfile
from wagonwatch.core.spelling import category_key


class Coding:
    """`values` always has the features in the order of `fleet.toml`, and categories as their keys."""

    def __init__(self, fleet: FleetConfig, inputs: Mapping[str, InputProfile]) -> None:
        self.columns = np.array([fleet.feature_names.index(name) for name in inputs], np.int64)
        unused = InputProfile(missing_share=1)
        profiles = [inputs.get(name, unused) for name in fleet.features]
        self.typical = np.array([_typical(profile) for profile in profiles], float)
        self.low = np.array([profile.low for profile in profiles], float)
        self.high = np.array([profile.high for profile in profiles], float)
        # Months come round and wagons grow older in service, which says nothing against the data.
        types = np.array([feature.type for feature in fleet.features.values()])
        self._floor = np.where(types == "month", np.nan, self.low)
        self._ceiling = np.where(np.isin(types, ("month", "age")), np.nan, self.high)
        self._never_missing = np.array([profile.missing_share == 0 for profile in profiles])
        # LightGBM reads a missing value as 0 in a column that was always there in training.
        self._fills = np.where(self._never_missing, self.typical, np.nan)

        # Each feature's category keys. Infinity is added so that no category's list is empty.
        keys: list[Floats] = []
        for feature, profile in zip(fleet.features.values(), profiles, strict=True):
            is_coded = feature.is_category and profile is not unused
            keys.append(np.array([*map(category_key, profile.categories), np.inf] if is_coded else []))
        # The sorted keys of all features end to end, where each feature's lie, and each key's code.
        self.known = np.concatenate([np.sort(own) for own in keys])
        sizes = np.array([len(own) for own in keys])
        self.known_spans = np.stack([sizes.cumsum() - sizes, sizes.cumsum()], axis=1)
        # A model of format 1 may have two spellings of one category. The first is the commoner.
        self._codes = np.concatenate([np.argsort(own, kind="stable") for own in keys]).astype(float)

    def encode(self, values: Floats) -> Floats:
        return _encode(
            self._checked(values), self.columns, self._fills, self.known, self.known_spans, self._codes
        )

    def doubts(self, values: Floats, found: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Where no issue is `found` yet, mark what is out of range or missing as it never was in training."""
        outside = (values < self._floor) | (values > self._ceiling)
        missing = self._never_missing & np.isnan(values)
        return np.where(found, found, outside * np.uint8(OUT_OF_RANGE) + missing * np.uint8(MISSING))

    def unlike_training(self, row: Floats) -> dict[int, str]:
        """The issues of one row that did not come from a wagon's record, by feature index."""
        found = np.zeros(len(row), np.uint8)
        for j, (start, end) in enumerate(self.known_spans.tolist()):
            if start < end and not np.isnan(row[j]) and row[j] not in self.known[start:end]:
                found[j] = UNSEEN_CATEGORY
        return {j: ISSUES[issue] for j, issue in enumerate(self.doubts(row, found).tolist()) if issue}

    def _checked(self, values: Floats) -> Floats:
        if values.shape[1:] != self.typical.shape:
            raise ValueError(f"Expected an array of shape (rows, {len(self.typical)}), not {values.shape}.")
        if values.flags.carray and values.dtype == np.float64:
            return values
        return np.array(values, float, order="C")


def _typical(profile: InputProfile) -> float | None:
    return category_key(profile.commonest) if profile.commonest else profile.median


@kernel()
def _encode(
    values: Floats, columns: Ints, fills: Floats, known: Floats, spans: Ints, codes: Floats
) -> Floats:
    encoded = np.empty((len(values), len(columns)))
    for row in range(len(values)):
        for column, j in enumerate(columns):
            value = values[row, j]
            low, high = spans[j, 0], spans[j, 1]
            if np.isnan(value):
                value = fills[j]
            if low < high:
                at = min(low + np.searchsorted(known[low:high], value), high - 1)
                value = codes[at] if known[at] == value else np.nan
            encoded[row, column] = value
    return encoded
