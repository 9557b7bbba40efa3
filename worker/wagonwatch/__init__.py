"""Explained failure-risk alerts for freight-wagon fleets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wagonwatch.core.errors import UserError
    from wagonwatch.core.model.trees.treeshap import TreeShap
    from wagonwatch.offline.explain import Explanation, explain

__all__ = ["Explanation", "TreeShap", "UserError", "explain"]

_HOMES = {
    "Explanation": "offline.explain",
    "TreeShap": "core.model.trees.treeshap",
    "UserError": "core.errors",
    "explain": "offline.explain",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that the command line does not wait for Numba.
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
