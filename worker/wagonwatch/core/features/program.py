"""A fleet's features, compiled against a layout."""

from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from wagonwatch.core.features.catalogue import FEATURE_TYPES
from wagonwatch.core.features.feature import ANY_TELEMETRY, DISTANCE, TERM
from wagonwatch.core.fleet import Fleet
from wagonwatch.core.ledger.layout import AttributeNeed, Layout, ReadingNeed, WorkNeed
from wagonwatch.core.ledger.record import HEARD, ROUTE, Rows
from wagonwatch.core.times import DAY, FOREVER


def feed_cell(layout: Layout, feed: str) -> int:
    return {ANY_TELEMETRY: HEARD, DISTANCE: ROUTE}.get(feed) or layout.reading_cell(feed)


def compile_terms(fleet: Fleet, layout: Layout) -> Rows:
    terms = np.zeros(len(fleet.features), TERM)
    terms["cell"] = terms["feed"] = -1
    terms["low"], terms["high"], terms["stale_after"] = -np.inf, np.inf, FOREVER
    for term, feature in zip(terms, fleet.features.values(), strict=True):
        term["type"], term["decays"] = list(FEATURE_TYPES).index(feature.type), feature.decays
        term["is_level"] = feature.is_level
        if feature.feed:
            term["feed"] = feed_cell(layout, feature.feed)
            orders = enumerate(fleet.work_orders.values())
            term["renewed_by"] = sum(1 << i for i, order in orders if feature.feed in order.renews)
        for need in feature.needs():
            if isinstance(need, AttributeNeed):
                term["cell"] = layout.attribute_cell(need)
                continue
            term["span"] = max(term["span"], round(need.days * DAY))
            if isinstance(need, ReadingNeed):
                term["cell"], term["column"] = (
                    layout.reading_cell(need.name),
                    layout.reading_columns[need.name],
                )
                term["width"] = need.width
            elif isinstance(need, WorkNeed):
                term["filters"] = layout.filter_bit(need.filter)
    return terms


@intrinsic  # type: ignore[untyped-decorator]
def value_of(typing: Any, code: Any, record: Any, rules: Any, term: Any, now: Any, marks: Any) -> Any:
    """Call the function of feature type number `code`: a switch, written out from the catalogue."""
    functions = [numba.typeof(feature_type.value) for feature_type in FEATURE_TYPES.values()]
    calls = [function.get_call_type(typing, (record, rules, term, now, marks), {}) for function in functions]

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        result = cgutils.alloca_once_value(builder, context.get_constant(types.float64, np.nan))
        for number, (function, call) in enumerate(zip(functions, calls, strict=True)):
            with builder.if_then(builder.icmp_signed("==", arguments[0], arguments[0].type(number))):
                builder.store(context.get_function(function, call)(builder, arguments[1:]), result)
        return builder.load(result)

    return types.float64(code, record, rules, term, now, marks), generate
