"""Features that are worked out from others, on whole columns, once the kernel has read those."""

import re
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.events.filters import listed
from wagonwatch.core.features.feature import Days, Feature, computed_by
from wagonwatch.core.features.formula import Floats, Formula
from wagonwatch.core.naming import plain_pattern
from wagonwatch.core.state.record import Record, Row, Rows
from wagonwatch_schemas.fields import MAX_READINGS

Pattern = Annotated[str, Field(min_length=1), AfterValidator(plain_pattern)]


@helper()
def _filled_in_later(_record: Record, _layout: Row, _spec: Row, _now: int, _points: Rows) -> float:
    return np.nan


@computed_by(_filled_in_later)
class Derived(Feature):
    def derive(self, operands: Sequence[Floats]) -> Floats:
        raise NotImplementedError


class FormulaFeature(Derived):
    formula: str

    @field_validator("formula")
    @classmethod
    def _readable(cls, text: str) -> str:
        return Formula(text).text

    @cached_property
    def parsed(self) -> Formula:
        return Formula(self.formula)

    def derive(self, operands: Sequence[Floats]) -> Floats:
        """`operands` has a column for each of `parsed.names`."""
        return self.parsed(dict(zip(self.parsed.names, operands, strict=True)))


class Across(Derived):
    """One feature on each of several readings, such as wheels, summed up over those that have a value."""

    reading: Annotated[
        tuple[Pattern, ...], BeforeValidator(listed), Field(min_length=1, max_length=MAX_READINGS)
    ]
    across: Literal["min", "max", "mean", "spread"]
    days: Days | None = None

    @classmethod
    def suits(cls, table: dict[str, Any]) -> bool:
        reading = table.get("reading")
        # A header such as "Temp (*C)" is a name, and no pattern.
        is_pattern = isinstance(reading, str) and re.fullmatch(r"\w*(\*\w*)+", reading) is not None
        return "across" in table or isinstance(reading, list) or is_pattern

    @model_validator(mode="after")
    def _days_as_its_type_wants(self) -> Self:
        if (self.days is None) != (self.type == "last"):
            raise ValueError("give days, such as 30" if self.days is None else "a last value takes no days")
        return self

    @property
    def patterns(self) -> list[str]:
        """These must be replaced by the readings that they match before the feature can be worked out."""
        return [name for name in self.reading if "*" in name]

    def member_tables(self) -> list[dict[str, Any]]:
        window = {} if self.days is None else {"days": self.days}
        names = [name for name in dict.fromkeys(self.reading) if "*" not in name]
        return [{"type": self.type, "reading": name, **window} for name in names]

    def derive(self, operands: Sequence[Floats]) -> Floats:
        # Column by column, so that a row's sum does not depend on the size of its batch.
        if self.across in ("min", "max"):
            return reduce(np.fmin if self.across == "min" else np.fmax, operands)
        count = sum(~np.isnan(column) for column in operands)
        if self.across == "spread":
            return np.where(count > 1, reduce(np.fmax, operands) - reduce(np.fmin, operands), np.nan)
        total = sum(np.nan_to_num(column) for column in operands)
        return np.where(count > 0, total / np.maximum(count, 1), np.nan)

    def deciding(self, operands: Floats) -> list[int]:
        """For one wagon, which of its readings give the value: the lowest, the highest, both or none."""
        if self.across == "mean" or np.isnan(operands).all():
            return []
        lowest = int(np.nanargmin(operands))
        highest = int(np.nanargmax(operands))
        return {"min": [lowest], "max": [highest], "spread": [lowest, highest]}[self.across]
