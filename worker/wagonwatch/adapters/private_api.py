"""A start-up check that the library internals we rely on are still where we expect them."""

import inspect
import pkgutil
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from wagonwatch.core.errors import UserError

# For each `module:Class.attribute` that must exist, the names that it must still use.
Targets = Mapping[str, Sequence[str]]


def check_targets(distribution: str, targets: Targets) -> None:
    """A patch of a name that the library no longer uses would otherwise do nothing, without a word."""
    for path, names in targets.items():
        try:
            target = pkgutil.resolve_name(path)
        except (ImportError, AttributeError):
            raise _moved(distribution, f"it has no {path}") from None
        for name in names:
            if name not in _names_used(target):
                raise _moved(distribution, f"{path} no longer uses {name}")


def _names_used(target: Any) -> Sequence[str]:
    """A dictionary's keys, or the attributes and globals in a function's code."""
    if isinstance(target, dict):
        return list(target)
    code = getattr(inspect.unwrap(target), "__code__", None)
    return code.co_names if code else ()


def _moved(distribution: str, what: str) -> UserError:
    return UserError(
        f"Wagonwatch cannot work with {distribution} {version(distribution)}: {what}. "
        "Install the version that Wagonwatch's constraints.txt names."
    )
