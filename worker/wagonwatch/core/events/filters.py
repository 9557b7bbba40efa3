"""Filters, which select maintenance events."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from wagonwatch.core.spelling import fits_pattern, folded
from wagonwatch_schemas.events import Kind


def listed(given: Any) -> Any:
    """One word stands for a list of one."""
    return given if isinstance(given, list | tuple) else [given]


def _folded(words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(set(map(folded, words))))


class Filter(BaseModel):
    """All the lists that are given must match, in any case and spacing. A word may be a pattern."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    kind: Annotated[tuple[Kind, ...], BeforeValidator(listed), AfterValidator(_folded)] = ()
    component: Annotated[tuple[str, ...], BeforeValidator(listed), AfterValidator(_folded)] = ()
    code: Annotated[tuple[str, ...], BeforeValidator(listed), AfterValidator(_folded)] = ()

    @property
    def filter(self) -> "Filter":
        """The filter alone, without the keys of a subclass."""
        return Filter(kind=self.kind, component=self.component, code=self.code)

    def matches(self, kind: str, component: str | None, code: str | None) -> bool:
        return fits_any(kind, self.kind) and fits_any(component, self.component) and fits_any(code, self.code)

    def describe(self) -> str:
        lists = {"kind": self.kind, "component": self.component, "code": self.code}
        return ", ".join(f"{key} {' or '.join(words)}" for key, words in lists.items() if words) or "any kind"


def fits_any(word: str | None, patterns: tuple[str, ...]) -> bool:
    """No patterns at all let any word pass. An absent word fits only the empty pattern."""
    if not patterns or not word:
        return not patterns or "" in patterns
    return any(fits_pattern(folded(word), pattern) for pattern in patterns)
