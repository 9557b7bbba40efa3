"""`[rules.NAME]` in `fleet.toml`: a fixed limit that raises an alert, whatever the model thinks."""

from collections.abc import Collection, Mapping
from functools import cached_property

from pydantic import Field, field_validator

from wagonwatch.core.errors import suggest
from wagonwatch.core.features.columns import FeatureColumns
from wagonwatch.core.features.feature import Label, Section
from wagonwatch.core.features.formula import Formula
from wagonwatch_schemas.alerts import Severity

# Each rule is one bit of a signed 64-bit number.
MAX_RULES = 63


class AlertRule(Section):
    when: str
    severity: Severity = "warning"
    label: Label = None
    work_order: str | None = None
    # It keeps its alert open until it has been false for this long.
    hold_days: float = Field(3, ge=0, le=3660)

    @field_validator("when")
    @classmethod
    def _is_a_condition(cls, text: str) -> str:
        return Formula(text, "condition").text

    @cached_property
    def condition(self) -> Formula:
        return Formula(self.when, "condition")


def check_rules(
    rules: Mapping[str, AlertRule], columns: FeatureColumns, work_orders: Collection[str]
) -> None:
    """Raises `ValueError` for a rule that names what the fleet does not have."""
    for name, rule in rules.items():
        for feature in rule.condition.names:
            columns.number_column(feature, f"rules.{name}.when")
        if rule.work_order is not None and rule.work_order not in work_orders:
            remedy = suggest(rule.work_order, list(work_orders)) if work_orders else "Add it to work_orders."
            raise ValueError(
                f"rules.{name}.work_order: {rule.work_order!r} is not a work order with a cost. {remedy[:-1]}"
            )
