"""A fleet's features, compiled against a layout."""

from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.features.catalogue import FEATURE_TYPES
from wagonwatch.core.features.feature import ANY_TELEMETRY, DISTANCE, FEATURE_SPEC
from wagonwatch.core.state.layout import AttributeNeed, Layout, MaintenanceNeed, ReadingNeed
from wagonwatch.core.state.record import HEARD, ROUTE, Rows
from wagonwatch.core.times import DAY, FOREVER


def feed_cell(layout: Layout, feed: str) -> int:
    return {ANY_TELEMETRY: HEARD, DISTANCE: ROUTE}.get(feed) or layout.reading_cell(feed)


def compile_specs(fleet: FleetConfig, layout: Layout) -> Rows:
    specs = np.zeros(len(fleet.features), FEATURE_SPEC)
    specs["cell"] = specs["feed"] = -1
    specs["low"], specs["high"], specs["stale_after"] = -np.inf, np.inf, FOREVER
    for spec, feature in zip(specs, fleet.features.values(), strict=True):
        spec["type"], spec["decays"] = list(FEATURE_TYPES).index(feature.type), feature.decays
        spec["is_level"] = feature.is_level
        if feature.feed:
            spec["feed"] = feed_cell(layout, feature.feed)
            orders = enumerate(fleet.work_orders.values())
            spec["renewed_by"] = sum(1 << i for i, order in orders if feature.feed in order.renews)
        for need in feature.needs():
            if isinstance(need, AttributeNeed):
                spec["cell"] = layout.attribute_cell(need)
                continue
            spec["span"] = max(spec["span"], round(need.days * DAY))
            if isinstance(need, ReadingNeed):
                spec["cell"], spec["column"] = (
                    layout.reading_cell(need.name),
                    layout.reading_columns[need.name],
                )
                spec["width"] = need.width
            elif isinstance(need, MaintenanceNeed):
                spec["filters"] = layout.filter_bit(need.filter)
    return specs


@intrinsic  # type: ignore[untyped-decorator]
def value_of(typing: Any, code: Any, record: Any, layout: Any, spec: Any, now: Any, points: Any) -> Any:
    """Call the function of feature type number `code`: a switch, written out from the catalogue."""
    functions = [numba.typeof(feature_type.value) for feature_type in FEATURE_TYPES.values()]
    calls = [
        function.get_call_type(typing, (record, layout, spec, now, points), {}) for function in functions
    ]

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        result = cgutils.alloca_once_value(builder, context.get_constant(types.float64, np.nan))
        for number, (function, call) in enumerate(zip(functions, calls, strict=True)):
            with builder.if_then(builder.icmp_signed("==", arguments[0], arguments[0].type(number))):
                builder.store(context.get_function(function, call)(builder, arguments[1:]), result)
        return builder.load(result)

    return types.float64(code, record, layout, spec, now, points), generate
