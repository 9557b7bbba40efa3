"""A fleet's features, as the specs that the kernel reads."""

import numpy as np

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch.core.features.catalogue import VALUE_FUNCTIONS
from wagonwatch.core.features.feature import ANY_TELEMETRY, DISTANCE, FEATURE_SPEC, NO_CELL, Feature
from wagonwatch.core.state.layout import AttributeNeed, Layout, MaintenanceNeed, ReadingNeed
from wagonwatch.core.state.record import DISTANCE_CELL, TELEMETRY_CELL, Row, Rows
from wagonwatch.core.times import DAY, FOREVER


def compile_specs(fleet: FleetConfig, layout: Layout) -> Rows:
    """A spec for each of `fleet.columns`, with no bounds from training."""
    if fleet.patterns:
        raise UserError(f"The pattern {fleet.patterns[0]} has not been matched against any data's readings.")
    specs = np.zeros(len(fleet.columns.all), FEATURE_SPEC)
    specs["cell"] = specs["feed"] = NO_CELL
    specs["low"] = specs["seen_low"] = -np.inf
    specs["high"] = specs["seen_high"] = np.inf
    specs["stale_after"] = FOREVER
    for spec, feature in zip(specs, fleet.columns.all, strict=True):
        spec["function"] = VALUE_FUNCTIONS.index(type(feature).value)
        spec["decays"] = feature.decays
        spec["is_level"] = feature.is_level
        # An age from the first event is counted, and not typed.
        spec["is_typed_in"] = feature.is_typed_in and bool(feature.needs())
        spec["renewal_filters"] = sum({layout.filter_bit(need) for need in fleet.renewal_needs(feature)})
        if feature.feed:
            spec["feed"] = _feed_cell(layout, feature.feed)
            orders = enumerate(fleet.work_orders.values())
            spec["renewed_by"] = sum(1 << index for index, order in orders if order.renews_feed(feature.feed))
        _place_needs(spec, feature, layout)
    return specs


def _feed_cell(layout: Layout, feed: str) -> int:
    return {ANY_TELEMETRY: TELEMETRY_CELL, DISTANCE: DISTANCE_CELL}.get(feed) or layout.reading_cell(feed)


def _place_needs(spec: Row, feature: Feature, layout: Layout) -> None:
    for need in feature.needs():
        if isinstance(need, AttributeNeed):
            spec["cell"] = layout.attribute_cell(need)
            continue
        spec["span"] = max(spec["span"], round(need.days * DAY))
        if isinstance(need, ReadingNeed):
            spec["cell"] = layout.reading_cell(need.name)
            spec["column"] = layout.reading_columns[need.name]
            spec["width"] = need.width
        elif isinstance(need, MaintenanceNeed):
            spec["filters"] = layout.filter_bit(need)
            spec["column"] = layout.details.index(need.detail) if need.detail else 0
