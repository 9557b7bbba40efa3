"""What every feature type has in common."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from wagonwatch.core.languages import Language
from wagonwatch.core.naming import plain_name
from wagonwatch.core.state.layout import Need
from wagonwatch.core.state.record import Record, Row, Rows
from wagonwatch.core.units.conversions import OTHER_UNITS, UNKNOWN_NUMBER

Label = str | dict[Language, str] | None
Name = Annotated[str, Field(min_length=1), AfterValidator(plain_name)]
Days = Annotated[float, Field(ge=0.001, le=36_600)]
# A compiled function of the record, the layout, the feature's spec, the time and the distance points.
ValueFunction = Callable[[Record, Row, Row, int, Rows], float]

# The feeds that are not one reading.
ANY_TELEMETRY = "(telemetry)"
DISTANCE = "(distance)"

NO_CELL = -1

# A feature as the kernels read it.
FEATURE_SPEC = np.dtype(
    [
        ("function", "i8"),  # Its index in `VALUE_FUNCTIONS`.
        ("cell", "i8"),  # Of its attribute or reading.
        ("column", "i8"),  # Of its reading or detail, in the layout.
        ("width", "i8"),
        ("filters", "i8"),
        ("span", "i8"),
        ("feed", "i8"),  # The cell that tells when its feed last reported.
        ("decays", "i8"),
        ("is_level", "i8"),
        ("is_typed_in", "i8"),
        ("renewed_by", "i8"),  # A bit for each work order that renews its reading.
        ("renewal_filters", "i8"),  # The maintenance after which its readings start afresh.
        ("memo", "i8"),  # Its row in MEMORY.
        ("streak", "i8"),  # The row in MEMORY that counts its reading's unfamiliar values, and has its unit.
        ("keeps_streak", "i8"),  # Of the features on one reading, that with the longest window does.
        # From training:
        ("stale_after", "i8"),
        ("seen_low", "f8"),  # The range of its reading.
        ("seen_high", "f8"),
        ("low", "f8"),  # The range in which one value alone is believed.
        ("high", "f8"),
        ("other_unit_low", "f8", OTHER_UNITS),
        ("other_unit_high", "f8", OTHER_UNITS),
        ("typical", "f8"),
        ("known", "i8", 2),  # Where its categories lie in the sorted keys of all categories.
        # From the fleet's evidence, if its reading has changed its unit:
        ("unit_changes", "i8"),
        # By the number of a wagon's unit, the scale and offset that give the model's.
        ("conversions", "f8", (UNKNOWN_NUMBER + 1, 2)),
    ]
)


class Section(BaseModel):
    """A table of `fleet.toml`."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Feature(Section):
    type: str
    label: Label = None
    unit: str | None = None
    group: str | None = None
    direction: Literal["up", "down"] | None = None

    value: ClassVar[ValueFunction]
    # Its wording follows the number, as in "312 days since".
    counted: ClassVar[bool] = False
    # It goes wrong when its feed falls silent, and does not just stand still.
    decays: ClassVar[bool] = True
    # It measures the wagon, so an old value says more than the fleet's usual one.
    is_level: ClassVar[bool] = False
    # It comes from what someone entered, so a value unlike any in training is taken for a slip.
    is_typed_in: ClassVar[bool] = False

    @classmethod
    def suits(cls, table: dict[str, Any]) -> bool:
        """Whether this class, among those of one type, is the one for a table of `fleet.toml`."""
        return True

    def needs(self) -> list[Need]:
        """What a wagon's record must keep for it."""
        return []

    @property
    def definition(self) -> str:
        """The same for features that give the same values, however they are worded."""
        return self.model_dump_json(exclude=Feature.model_fields.keys() - {"type"}, exclude_defaults=True)

    @property
    def phrase(self) -> str:
        """The key of its default wording, under `feature_types` in each locale file."""
        return self.type

    @property
    def feed(self) -> str | None:
        return None

    @property
    def is_category(self) -> bool:
        return False


F = TypeVar("F", bound=type[Feature])


def computed_by(function: ValueFunction) -> Callable[[F], F]:
    """Give a feature's class the compiled function that works out its value."""

    def attach(cls: F) -> F:
        cls.value = staticmethod(function)
        return cls

    return attach
