"""Saying what is wrong in a TOML file, and what to write instead."""

from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from wagonwatch.core.errors import UserError, suggest

T = TypeVar("T", bound=BaseModel)

# What to write, for the keys whose type does not say it well.
_EXAMPLES = {
    "days": "a number of days, such as 30",
    "reading": 'the name of a telemetry column, such as "bearing_temp_c"',
    "attribute": 'the name of a register column, such as "build_date"',
    "across": '"min", "max", "mean" or "spread", which says how to sum up several readings',
    "formula": 'a formula over other features, such as "norm_km - odometer"',
    "cost": "a number, such as 1200",
    "every": '"month", or days or hours such as "7d" or "12h"',
    "separator": 'one punctuation character, such as ";", or "\\t" for a tab',
}


def validated(section: type[T], table: Any, source: str, path: tuple[str, ...] = ()) -> T:
    """`path` leads to the table from the top of the file."""
    try:
        return section.model_validate(table)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and says more.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        keys, owner = _locate(section, first["loc"])
        key_path = ".".join([*path, *keys])
        where = f"{source}: {key_path}" if key_path else source
        raise UserError(f"{where}: {_remedy(owner, keys, first)}") from None


def _locate(section: type[BaseModel], place: tuple[int | str, ...]) -> tuple[list[str], type[BaseModel]]:
    """The keys as the user wrote them, without list indexes and type names, and the last one's section."""
    keys: list[str] = []
    owner = section
    inside: Any = section
    for part in map(str, place):
        if get_origin(inside) is UnionType:
            # An optional table.
            inside = get_args(inside)[0]
        if isinstance(inside, type) and issubclass(inside, BaseModel):
            owner = inside
            inside = _keys_of(owner).get(part)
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
    kind = problem["type"]
    given = problem["input"]
    key = keys[-1] if keys else ""
    if kind == "extra_forbidden":
        homes = [name for name, part in _keys_of(section).items() if key in _keys_of(part)]
        if homes and len(keys) == 1:
            return f"is not a key here. Move it under [{homes[0]}]."
        return f"is not a key here. {suggest(key, list(_keys_of(section)))}"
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


def _keys_of(section: Any) -> dict[str, Any]:
    """A section's keys as they are written in the file, with their types."""
    fields = getattr(section, "model_fields", {})
    return {field.alias or name: field.annotation for name, field in fields.items()}
