"""What every feature type has in common."""

from collections.abc import Callable
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from wagonwatch.core.languages import Language
from wagonwatch.core.naming import plain_name
from wagonwatch.core.state.layout import Need
from wagonwatch.core.state.record import Record, Row, Rows

Label = str | dict[Language, str] | None
Name = Annotated[str, Field(min_length=1), AfterValidator(plain_name)]
Days = Annotated[float, Field(ge=0.001, le=36_600)]
# A compiled function of the record, the rules, the feature's term, the time and the route's marks.
Value = Callable[[Record, Row, Row, int, Rows], float]

# The feeds that are not one reading.
ANY_TELEMETRY, DISTANCE = "(telemetry)", "(distance)"

# A feature as the kernels read it.
FEATURE_SPEC = np.dtype(
    [
        ("type", "i8"),
        ("cell", "i8"),
        ("column", "i8"),
        ("width", "i8"),
        ("filters", "i8"),
        ("span", "i8"),
        ("feed", "i8"),  # The cell that tells when its feed last reported, or -1.
        ("decays", "i8"),
        ("is_level", "i8"),
        ("renewed_by", "i8"),
        ("memo", "i8"),  # Its row in MEMORY.
        # From training:
        ("stale_after", "i8"),
        ("low", "f8"),
        ("high", "f8"),
        ("typical", "f8"),
        ("known", "i8", 2),  # Where its categories lie in the sorted keys of all categories.
    ]
)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Feature(Section):
    type: str
    label: Label = None
    unit: str | None = None
    group: str | None = None
    direction: Literal["up", "down"] | None = None

    value: ClassVar[Value]
    # How it reads without a label, in English and French, with the feature's keys to fill in.
    phrases: ClassVar[tuple[str, str]]
    # The phrase follows the number, as in "312 days since".
    counted: ClassVar[bool] = False
    # It goes wrong when its feed falls silent, and does not just stand still.
    decays: ClassVar[bool] = True
    # It measures the wagon, so an old value says more than the fleet's usual one.
    is_level: ClassVar[bool] = False

    def needs(self) -> list[Need]:
        return []

    @property
    def definition(self) -> str:
        """The same for features that give the same values, however they are worded."""
        return self.model_dump_json(exclude=Feature.model_fields.keys() - {"type"}, exclude_defaults=True)

    @property
    def feed(self) -> str | None:
        return None

    @property
    def is_category(self) -> bool:
        return False
