"""The limits that a fleet's rules set on its features and readings."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.features.types.derived import Across
from wagonwatch.core.features.types.sensors import Last, Max, Mean, Min


def limits_on_readings(fleet: FleetConfig) -> dict[str, list[float]]:
    """By reading, the numbers that rules compare it with, on the reading's own scale."""
    columns = fleet.columns
    limits = defaultdict(list)
    for rule in fleet.rules.values():
        for name, limit in comparisons(rule.condition.tree):
            if name is None:
                continue
            column = columns.names.index(name)
            feature = columns.all[column]
            is_over_several = isinstance(feature, Across) and feature.across != "spread"
            for member in columns.operands[column] if is_over_several else [column]:
                own = columns.all[member]
                if isinstance(own, Last) and type(own) in (Last, Mean, Min, Max):
                    limits[own.reading].append(limit)
    return dict(limits)


def comparisons(condition: ast.expr) -> Iterator[tuple[str | None, float]]:
    """The feature and the limit of each comparison. The feature is None if it is not one against a number."""
    for node in ast.walk(condition):
        if isinstance(node, ast.Compare):
            for left, right in pairwise([node.left, *node.comparators]):
                feature, limit = (left, right) if isinstance(left, ast.Name) else (right, left)
                number = _number(limit)
                yield (
                    (feature.id, number)
                    if isinstance(feature, ast.Name) and number is not None
                    else (None, 0)
                )


def _number(node: ast.expr) -> float | None:
    match node:
        case ast.Constant(int() | float() as value):
            return float(value)
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            return -float(value)
    return None
