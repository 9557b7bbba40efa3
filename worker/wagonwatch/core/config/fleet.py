"""`fleet.toml`: a fleet's features, label, thresholds and work orders."""

import tomllib
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    PositiveFloat,
    field_validator,
    model_validator,
)

from wagonwatch.core.config.files import Files
from wagonwatch.core.config.messages import validated
from wagonwatch.core.config.rules import MAX_RULES, AlertRule, check_rules
from wagonwatch.core.errors import UserError, suggest
from wagonwatch.core.events.filters import Filter, listed
from wagonwatch.core.events.rows import RENEWING_KINDS
from wagonwatch.core.features.catalogue import FEATURE_TYPES, feature_class
from wagonwatch.core.features.columns import FeatureColumns
from wagonwatch.core.features.feature import Days, Feature, Label, Name, Section
from wagonwatch.core.features.types.derived import Across, Pattern
from wagonwatch.core.features.types.maintenance import Detail
from wagonwatch.core.features.types.sensors import Last
from wagonwatch.core.languages import Language
from wagonwatch.core.naming import spell_wagon_id
from wagonwatch.core.spelling import fits_pattern
from wagonwatch.core.state.layout import AttributeNeed, Layout, MaintenanceNeed
from wagonwatch_schemas.events import Kind
from wagonwatch_schemas.fields import MAX_MAGNITUDE, Probability, Text

Horizon = Annotated[float, Field(gt=0, le=3660)]

_TABLE_COLUMNS = ("wagon_id", "as_of", "risk", "base_log_odds")


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'{name!r} is not a time zone; use a name such as "Europe/Paris"') from None
    return name


ZoneName = Annotated[str, AfterValidator(_known_zone)]


class Conventions(Section):
    name: str | None = None
    id_format: Literal["text", "number", "evn", "evn11"] = "text"
    bucket: Literal["1d", "1h"] = "1d"
    timezone: ZoneName = "UTC"
    language: Language = "en"
    max_km_per_day: float = Field(3000, gt=0, le=1e9)
    attributes: tuple[Name, ...] = ()

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def wagon_id(self, typed: str) -> str:
        return spell_wagon_id(typed, self.id_format)


class Outcome(Filter):
    horizon_days: Horizon = 30
    outlook_days: Annotated[tuple[Horizon, ...], BeforeValidator(listed), Field(max_length=6)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _failures_by_default(cls, given: Any) -> Any:
        if isinstance(given, dict) and not given.keys() & Filter.model_fields.keys():
            return given | {"kind": ["failure"]}
        return given

    @property
    def further_horizons(self) -> list[float]:
        """The outlook's days, less the label's own. By default, about a quarter of those and three times."""
        own = self.horizon_days
        usual = (own // 4 or own / 4, 3 * own)
        return sorted(set(usual if self.outlook_days is None else self.outlook_days) - {own})


class Alerts(Section):
    raise_at: Probability | None = None
    clear_at: Probability | None = None
    critical_at: Probability | None = None
    update_points: PositiveFloat = 15
    miss_cost: PositiveFloat | None = None
    visit_cost: PositiveFloat | None = None
    slots_per_week: PositiveFloat | None = None
    down_days: Days | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.raise_at is None and (self.clear_at or self.critical_at):
            raise ValueError("give raise_at too, or leave all thresholds for training to choose")
        if self.raise_at and self.clear_at and self.clear_at > self.raise_at:
            raise ValueError("clear_at must not be above raise_at")
        if self.raise_at and self.critical_at and self.critical_at < self.raise_at:
            raise ValueError("critical_at must not be below raise_at")
        if (self.miss_cost is None) != (self.visit_cost is None):
            raise ValueError("give both miss_cost and visit_cost, or neither")
        return self


class Training(Section):
    every: Annotated[str, Field(pattern=r"^(month|[1-9]\d{0,3}[dh])$")] | None = None
    active_days: Days | None = None
    monotone: bool | Literal["readings"] = "readings"


class Quality(Section):
    stale_days: Days | None = None
    hold_bad_inputs: bool = True


class WorkOrder(Section):
    kind: Kind = "repair"
    component: str | None = None
    code: str | None = None
    cost: float | None = Field(None, ge=0, allow_inf_nan=False)
    label: Label = None
    renews: tuple[Pattern, ...] = ()
    details: dict[Name, FiniteFloat | Text] = Field({})

    @property
    def filter(self) -> Filter:
        """The events that amount to this order. One that names no part is met by work that names none."""
        parts = {"component": self.component, "code": self.code}
        named = {key: word for key, word in parts.items() if word} or {"component": ""}
        return Filter.model_validate({"kind": RENEWING_KINDS, **named})

    def is_met_by(self, kind: str, component: str | None, code: str | None) -> bool:
        """Unlike `filter`, this also knows an order that renews nothing, such as an inspection."""
        kinds = RENEWING_KINDS if self.kind in RENEWING_KINDS else (self.kind,)
        return self.filter.model_copy(update={"kind": tuple(kinds)}).matches(kind, component, code)

    def renews_feed(self, feed: str | None) -> bool:
        return feed is not None and any(fits_pattern(feed, pattern) for pattern in self.renews)


class FleetConfig(Section):
    conventions: Conventions = Field(Conventions(), alias="fleet")
    files: Files = Files()
    label: Outcome = Outcome()
    alerts: Alerts = Alerts()
    training: Training = Training()
    quality: Quality = Quality()
    features: dict[str, Feature] = Field(min_length=1, max_length=1000)
    work_orders: dict[str, WorkOrder] = Field({}, max_length=32)
    rules: dict[str, AlertRule] = Field({}, max_length=MAX_RULES)
    # The wording of the data's own names: components, codes, readings and attributes.
    labels: dict[str, Label] = Field({})

    # Whether a reading's windows and last value start afresh after a work order that renews it.
    renewals_bind: ClassVar[bool] = True

    @field_validator("features")
    @classmethod
    def _usable_as_columns(cls, features: dict[str, Feature]) -> dict[str, Feature]:
        for name in features:
            if not name or name in _TABLE_COLUMNS or name.removeprefix("shap_") in features.keys() - {name}:
                raise ValueError(f"{name!r} clashes with a column of the score table; rename the feature")
        FeatureColumns(features)
        return features

    @model_validator(mode="after")
    def _rules_name_what_exists(self) -> Self:
        check_rules(self.rules, FeatureColumns(self.features), self.order_costs)
        return self

    @model_validator(mode="after")
    def _orders_give_numbers(self) -> Self:
        read = (feature for feature in self.features.values() if isinstance(feature, Detail))
        numbers = {feature.detail for feature in read if not feature.is_category}
        for name, order in self.work_orders.items():
            for detail, value in order.details.items():
                if detail in numbers and (isinstance(value, str) or abs(value) > MAX_MAGNITUDE):
                    raise ValueError(f"work_orders.{name}.details.{detail}: a feature needs a number here")
        return self

    @cached_property
    def order_costs(self) -> dict[str, float]:
        """The work orders that can be suggested. One with no cost only says which readings it renews."""
        return {name: order.cost for name, order in self.work_orders.items() if order.cost is not None}

    @cached_property
    def feature_names(self) -> list[str]:
        return list(self.features)

    @cached_property
    def columns(self) -> FeatureColumns:
        return FeatureColumns(self.features)

    @property
    def patterns(self) -> list[str]:
        """The patterns of readings that are still to be matched against some data."""
        over_several = (feature for feature in self.features.values() if isinstance(feature, Across))
        return [pattern for feature in over_several for pattern in feature.patterns]

    def renewal_needs(self, feature: Feature) -> list[MaintenanceNeed]:
        """The maintenance after which the feature starts afresh."""
        if not (self.renewals_bind and isinstance(feature, Last)):
            return []
        orders = self.work_orders.values()
        return [MaintenanceNeed(order.filter) for order in orders if order.renews_feed(feature.reading)]

    @cached_property
    def definitions(self) -> list[str]:
        """For each of `columns`, a text that is the same only for features that give the same values."""
        definitions = []
        for feature, sources in zip(self.columns.all, self.columns.sources, strict=True):
            needs = [need for source in sources for need in self.renewal_needs(self.columns.all[source])]
            renewals = sorted({need.describe() for need in needs})
            definitions.append(" afresh after ".join([feature.definition, *renewals]))
        return definitions

    @cached_property
    def layout(self) -> Layout:
        needs = [need for feature in self.columns.all for need in feature.needs()]
        needs += [need for feature in self.columns.all for need in self.renewal_needs(feature)]
        needs += [AttributeNeed(name, "category") for name in self.conventions.attributes]
        return Layout.of(needs, self.conventions)


class FormatOneFleet(FleetConfig):
    """The fleet of a model folder of format 1, which was trained on windows that run on through a renewal."""

    renewals_bind = False


def parse_fleet(text: str, source: str = "fleet.toml", form: type[FleetConfig] = FleetConfig) -> FleetConfig:
    try:
        document = tomllib.loads(text.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{source} is not valid TOML: {error}") from None
    features = document.get("features")
    if not isinstance(features, dict) or not features:
        raise UserError(f"{source} declares no feature. Add a table such as [features.age], with its type.")
    for name, table in features.items():
        given = table.get("type") if isinstance(table, dict) else None
        if not isinstance(given, str) or given not in FEATURE_TYPES:
            cause = "is missing" if given is None else f"{given!r} is not a feature type"
            raise UserError(f"{source}: features.{name}.type: {cause}. {_suggest_type(given)}")
        features[name] = validated(feature_class(table), table, source, ("features", name))
    return validated(form, document, source)


def _suggest_type(given: object) -> str:
    # By spelling alone these would be taken for `age`, or for nothing.
    meant = {"avg": "mean", "average": "mean", "latest": "last", "trend": "slope", "distance": "km"}
    return suggest(meant.get(str(given), given), list(FEATURE_TYPES))
