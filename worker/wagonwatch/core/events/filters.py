"""Filters, which select maintenance events."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from wagonwatch_schemas.events import Kind


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _folded(words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted({word.strip().casefold() for word in words}))


class Filter(BaseModel):
    """All the lists that are given must match, in any letter case."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    kind: Annotated[tuple[Kind, ...], BeforeValidator(_listed), AfterValidator(_folded)] = ()
    component: Annotated[tuple[str, ...], BeforeValidator(_listed), AfterValidator(_folded)] = ()
    code: Annotated[tuple[str, ...], BeforeValidator(_listed), AfterValidator(_folded)] = ()

    @property
    def filter(self) -> "Filter":
        """The filter alone, without the keys of a subclass."""
        return Filter(kind=self.kind, component=self.component, code=self.code)

    def matches(self, kind: str, component: str | None, code: str | None) -> bool:
        pairs = ((self.kind, kind), (self.component, component), (self.code, code))
        return all(not wanted or (word or "").casefold() in wanted for wanted, word in pairs)

    def describe(self) -> str:
        lists = {"kind": self.kind, "component": self.component, "code": self.code}
        return ", ".join(f"{key} {' or '.join(words)}" for key, words in lists.items() if words) or "any kind"
