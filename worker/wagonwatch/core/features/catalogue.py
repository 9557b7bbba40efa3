"""Every feature type, and the switch by which a kernel calls one."""

from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from wagonwatch.core.features.feature import Feature
from wagonwatch.core.features.types import derived, distance, maintenance, register, sensors

# Each `type` of `fleet.toml`, with its classes. The first that suits a feature's table is taken.
FEATURE_TYPES: dict[str, list[type[Feature]]] = {
    "attribute": [register.Attribute],
    "age": [register.Age],
    "month": [register.Month],
    "days_since": [maintenance.DaysSince],
    "count": [maintenance.VisitCount, maintenance.Count],
    "km_since": [distance.KmSince],
    "km": [distance.Km],
    "days_silent": [sensors.DaysSilent],
    "last": [maintenance.LastDetail, derived.Across, distance.Odometer, sensors.Last],
    "mean": [maintenance.MeanDetail, derived.Across, sensors.Mean],
    "min": [maintenance.MinDetail, derived.Across, sensors.Min],
    "max": [maintenance.MaxDetail, derived.Across, sensors.Max],
    "sum": [maintenance.SumDetail, derived.Across, sensors.Sum],
    "std": [derived.Across, sensors.Std],
    "slope": [derived.Across, sensors.Slope],
    "formula": [derived.FormulaFeature],
}
VALUE_FUNCTIONS = list(dict.fromkeys(cls.value for classes in FEATURE_TYPES.values() for cls in classes))


def feature_class(table: dict[str, Any]) -> type[Feature]:
    """`table` has a known `type`."""
    return next(cls for cls in FEATURE_TYPES[table["type"]] if cls.suits(table))


def members(feature: Feature) -> list[Feature]:
    """For a feature over several readings, the same feature on each one."""
    if not isinstance(feature, derived.Across):
        return []
    return [feature_class(table).model_validate(table) for table in feature.member_tables()]


@intrinsic  # type: ignore[untyped-decorator]
def call_value_function(
    typing: Any, index: Any, record: Any, layout: Any, spec: Any, now: Any, points: Any
) -> Any:
    """Call one of VALUE_FUNCTIONS. Numba cannot cache a kernel that takes them from a list."""
    functions = list(map(numba.typeof, VALUE_FUNCTIONS))
    calls = [
        function.get_call_type(typing, (record, layout, spec, now, points), {}) for function in functions
    ]

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        wanted, *passed = arguments
        result = cgutils.alloca_once_value(builder, context.get_constant(types.float64, np.nan))
        for number, (function, call) in enumerate(zip(functions, calls, strict=True)):
            with builder.if_then(builder.icmp_signed("==", wanted, wanted.type(number))):
                builder.store(context.get_function(function, call)(builder, passed), result)
        return builder.load(result)

    return types.float64(index, record, layout, spec, now, points), generate
