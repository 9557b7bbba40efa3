"""`fleet.toml`: a fleet's features, label, thresholds and work orders."""

import difflib
import tomllib
from functools import cached_property
from typing import Annotated, Any, Literal, Self, get_args, get_origin
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field, PositiveFloat, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails

from wagonwatch.core.config.files import Files
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.filters import Filter
from wagonwatch.core.features.catalogue import FEATURE_TYPES
from wagonwatch.core.features.feature import Days, Feature, Label, Name, Section
from wagonwatch.core.languages import Language
from wagonwatch.core.naming import vehicle_number, whole_number
from wagonwatch.core.state.layout import AttributeNeed, Layout
from wagonwatch_schemas.events import Kind

Probability = Annotated[float, Field(gt=0, lt=1)]

_TABLE_COLUMNS = ("wagon_id", "as_of", "risk", "base_log_odds")
# What to write, for the keys whose type does not say it well.
_EXAMPLES = {
    "days": "a number of days, such as 30",
    "reading": 'the name of a telemetry column, such as "bearing_temp_c"',
    "attribute": 'the name of a register column, such as "build_date"',
    "cost": "a number, such as 1200",
    "every": '"month", or days or hours such as "7d" or "12h"',
    "separator": 'one punctuation character, such as ";", or "\\t" for a tab',
}


class Conventions(Section):
    name: str | None = None
    id_format: Literal["text", "number", "evn", "evn11"] = "text"
    bucket: Literal["1d", "1h"] = "1d"
    timezone: str = "UTC"
    language: Language = "en"
    max_km_per_day: float = Field(3000, gt=0, le=1e9)
    attributes: tuple[Name, ...] = ()

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f'{name!r} is not a time zone; use a name such as "Europe/Paris"') from None
        return name

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def wagon_id(self, typed: str) -> str:
        """The one spelling of a wagon's id. Raises `ValueError` with the cause."""
        if self.id_format == "text":
            return typed.strip()
        if self.id_format == "number":
            return whole_number(typed)
        return vehicle_number(typed, may_lack_check_digit=self.id_format == "evn11")


class Outcome(Filter):
    horizon_days: float = Field(30, gt=0, le=3660)

    @model_validator(mode="before")
    @classmethod
    def _failures_by_default(cls, given: Any) -> Any:
        if isinstance(given, dict) and not given.keys() & Filter.model_fields.keys():
            return given | {"kind": ["failure"]}
        return given


class Alerts(Section):
    raise_at: Probability | None = None
    clear_at: Probability | None = None
    critical_at: Probability | None = None
    update_points: PositiveFloat = 15
    miss_cost: PositiveFloat | None = None
    visit_cost: PositiveFloat | None = None
    slots_per_week: PositiveFloat | None = None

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
    monotone: bool = False


class Quality(Section):
    stale_days: Days | None = None
    hold_bad_inputs: bool = True


class WorkOrder(Section):
    kind: Kind = "repair"
    component: str | None = None
    code: str | None = None
    cost: float = Field(ge=0, allow_inf_nan=False)
    label: Label = None
    renews: tuple[Name, ...] = ()

    def covers(self, component: str | None, code: str | None) -> bool:
        """Does a repair with this component and code amount to this order?"""
        pairs = ((self.component, component), (self.code, code))
        given = [(ours.casefold(), (theirs or "").casefold()) for ours, theirs in pairs if ours]
        return all(ours == theirs for ours, theirs in given) if given else not component


class FleetConfig(Section):
    conventions: Conventions = Field(Conventions(), alias="fleet")
    files: Files = Files()
    label: Outcome = Outcome()
    alerts: Alerts = Alerts()
    training: Training = Training()
    quality: Quality = Quality()
    features: dict[str, Feature] = Field(min_length=1, max_length=1000)
    work_orders: dict[str, WorkOrder] = Field({}, max_length=32)

    @field_validator("features")
    @classmethod
    def _usable_as_columns(cls, features: dict[str, Feature]) -> dict[str, Feature]:
        for name in features:
            if not name or name in _TABLE_COLUMNS or name.removeprefix("shap_") in features.keys() - {name}:
                raise ValueError(f"{name!r} clashes with a column of the score table; rename the feature")
        return features

    @cached_property
    def feature_names(self) -> list[str]:
        return list(self.features)

    @cached_property
    def layout(self) -> Layout:
        needs = [need for feature in self.features.values() for need in feature.needs()]
        needs += [AttributeNeed(name, "category") for name in self.conventions.attributes]
        return Layout.of(
            needs, **self.conventions.model_dump(include=Layout.model_fields.keys() - {"attributes"})
        )


def parse_fleet(text: str, source: str = "fleet.toml") -> FleetConfig:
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
        features[name] = _validate(FEATURE_TYPES[given], table, source, ("features", name))
    fleet: FleetConfig = _validate(FleetConfig, document, source, ())
    return fleet


def suggest(given: object, choices: list[str]) -> str:
    close = difflib.get_close_matches(str(given), choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(choices[:30])}."


def _suggest_type(given: object) -> str:
    # By spelling alone these would be taken for `age`, or for nothing.
    meant = {"avg": "mean", "average": "mean", "latest": "last", "trend": "slope", "distance": "km"}
    return suggest(meant.get(str(given), given), list(FEATURE_TYPES))


def _validate(section: type[BaseModel], table: Any, source: str, path: tuple[str, ...]) -> Any:
    try:
        return section.model_validate(table)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and says more.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        keys, owner = _locate(section, first["loc"])
        raise UserError(f"{source}: {'.'.join([*path, *keys])}: {_remedy(owner, keys, first)}") from None


def _locate(section: type[BaseModel], place: tuple[int | str, ...]) -> tuple[list[str], type[BaseModel]]:
    """The keys as the user wrote them, without list indexes and type names, and the last one's section."""
    keys: list[str] = []
    owner = section
    inside: Any = section
    for part in map(str, place):
        if isinstance(inside, type) and issubclass(inside, BaseModel):
            owner, field = inside, inside.model_fields.get(part)
            inside = field and field.annotation
        elif get_origin(inside) is dict:
            inside = get_args(inside)[1]
        elif get_origin(inside) is tuple:
            inside = get_args(inside)[0]
            continue
        else:
            break
        keys.append(part)
    return keys, owner


def _remedy(section: type[BaseModel], keys: list[str], problem: ErrorDetails) -> str:
    kind, given, key = problem["type"], problem["input"], keys[-1] if keys else ""
    if kind == "extra_forbidden":
        homes = [name for name, part in FleetConfig.model_fields.items() if _has_key(part.annotation, key)]
        if homes and len(keys) == 1 and section is FleetConfig:
            return f"is not a key here. Move it under [{homes[0]}]."
        return f"is not a key here. {suggest(key, list(section.model_fields))}"
    if kind == "missing":
        return f"is missing. Give {_EXAMPLES.get(key, 'it a value')}."
    if kind == "value_error":
        return problem["msg"].removeprefix("Value error, ") + "."
    if kind in ("model_type", "dict_type"):
        return f"must be a table, not {given!r}. Write its keys under a line in square brackets."
    if kind == "tuple_type":
        return f"must be a list. Write it as [{given!r}]."
    if kind == "too_long":
        return f"has too many entries. Keep at most {problem['ctx']['max_length']}."
    if kind == "too_short":
        return "is empty. Give at least one entry, or leave the key out."
    if key == "label":
        return f'must be text, or a table such as {{ en = "…", fr = "…" }}, not {given!r}.'
    if key in _EXAMPLES and kind in ("string_pattern_mismatch", "string_type", "float_parsing", "float_type"):
        return f"must be {_EXAMPLES[key]}, not {given!r}."
    wanted = problem["msg"].removeprefix("Input should be ").split(", unable to")[0]
    return f"must be {wanted}, not {given!r}." if wanted != problem["msg"] else f"{wanted}, not {given!r}."


def _has_key(section: Any, key: str) -> bool:
    return key in getattr(section, "model_fields", ())
