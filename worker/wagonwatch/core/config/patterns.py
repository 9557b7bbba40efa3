"""Matching the patterns of `fleet.toml` against the readings that the data has."""

from collections.abc import Sequence
from typing import Any

import tomlkit

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch.core.features.types.derived import Across
from wagonwatch.core.spelling import fits_pattern


def match_patterns(text: str, fleet: FleetConfig, readings: Sequence[str]) -> str:
    """The text of `fleet`, with each pattern replaced by its readings.

    A model keeps this text, so that it reads the wheels that it was trained on, whatever else is sent later.
    """
    document: Any = tomlkit.parse(text)
    for name, feature in fleet.features.items():
        if not (isinstance(feature, Across) and feature.patterns):
            continue
        matched = []
        for pattern in feature.reading:
            fitting = sorted(reading for reading in readings if fits_pattern(reading, pattern))
            if not fitting and pattern in feature.patterns:
                held = f"The data's readings are: {', '.join(readings[:30]) or 'none'}."
                raise UserError(f"fleet.toml: features.{name}.reading: no reading matches {pattern}. {held}")
            matched += fitting or [pattern]
        document["features"][name]["reading"] = list(dict.fromkeys(matched))
    return tomlkit.dumps(document)
