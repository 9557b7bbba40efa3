"""Compiling the declaration of one field, or of a filter, into functions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from wagonwatch.core.config.mapping import WordTable
from wagonwatch.ingest.config import TIMES, UNITS, MessageField, Source
from wagonwatch.ingest.mapping import values
from wagonwatch.ingest.mapping.paths import Getter, Scope, compile_path
from wagonwatch.ingest.mapping.values import BASE64, Convert, to_text
from wagonwatch_schemas.fields import MAX_ID_LENGTH, MAX_MAGNITUDE, MAX_TEXT_LENGTH, MAX_TRIP_KM

_WORDS_REMEMBERED = 4096
_IDS = ("wagon_id", "event_id")

Filter = Callable[[Any, Scope], bool]


class CompiledField(NamedTuple):
    name: str
    get: Getter
    # Never called with None.
    convert: Convert
    required: bool
    # Its paths, for a cause.
    origin: str


def compile_field(
    name: str, field: MessageField, source: Source, group: str | None = None, required: bool = False
) -> CompiledField:
    """`group` is `readings`, `attributes` or `details`, if the field is one of those."""
    get = _getter(field, source, is_id=group is None and name in _IDS)
    convert = _converter(group or name, field, source)
    if field.format == BASE64:
        convert = _after(values.from_base64, convert)
    if field.words:
        convert = _after(_translator(field.words), convert)
    if source.missing:
        convert = _after(_without(source.missing), convert)
    origin = " and ".join(field.path) or "its constant"
    return CompiledField(name, get, convert, required or field.required, origin)


def _getter(field: MessageField, source: Source, is_id: bool) -> Getter:
    if field.value is not None:
        return lambda _item, _scope: field.value
    getters = [compile_path(path) for path in field.path]
    if source.missing:
        getters = [_getter_without(source.missing, get) for get in getters]
    separator = " " if field.join is None else field.join
    get = getters[0] if len(getters) == 1 else _joined(getters, separator, is_id)
    # A word table may give the empty word a meaning.
    lists_empty = any("" in listed for listed in field.words.values())
    default = "" if field.default is None and lists_empty else field.default
    if default is None:
        return get

    def get_or_default(item: Any, scope: Scope) -> Any:
        value = get(item, scope)
        return default if value is None or value == "" else value

    return get_or_default


def _getter_without(missing: Sequence[str], get: Getter) -> Getter:
    without = _without(missing)
    return lambda item, scope: without(get(item, scope))


def _joined(getters: list[Getter], separator: str, is_id: bool) -> Getter:
    def get(item: Any, scope: Scope) -> str | None:
        texts = [to_text(get_part(item, scope)) for get_part in getters]
        if is_id and any(texts) and not all(texts):
            raise ValueError("lacks one of its parts, and half an id could be another's")
        return separator.join([text for text in texts if text]) or None

    return get


def number_rule(role: str, field: MessageField) -> values.NumberRule | None:
    """None if it is not a number. `role` is the field's name, or its group's."""
    scale, offset = UNITS[field.unit] if field.unit else (field.scale or 1, field.offset)
    if role == "odometer_km":
        return values.NumberRule.of(scale, offset, 0.0, MAX_MAGNITUDE)
    if role == "distance_km":
        return values.NumberRule.of(scale, offset, 0.0, MAX_TRIP_KM)
    if role == "readings" or field.is_numeric:
        return values.NumberRule.of(scale, offset, -MAX_MAGNITUDE, MAX_MAGNITUDE)
    return None


def _converter(role: str, field: MessageField, source: Source) -> Convert:
    zone_name = field.timezone or source.timezone
    zone = ZoneInfo(zone_name) if zone_name else None
    if role in TIMES:
        return values.to_time(field.format, zone)
    if rule := number_rule(role, field):
        return values.number_within(rule)
    if field.is_time:
        return values.to_moment(field.format, zone)
    return _PLAIN[role]


_PLAIN: dict[str, Convert] = {
    "wagon_id": values.text_up_to(MAX_ID_LENGTH),
    "name": values.text_up_to(MAX_ID_LENGTH),
    "event_id": values.key_up_to(MAX_ID_LENGTH),
    "line": values.key_up_to(MAX_ID_LENGTH),
    "component": values.text_up_to(MAX_TEXT_LENGTH),
    "code": values.text_up_to(MAX_TEXT_LENGTH),
    "kind": values.to_kind,
    "cancelled": values.to_flag,
    "retired": values.to_flag,
    "attributes": values.scalar_up_to(MAX_TEXT_LENGTH),
    "details": values.scalar_up_to(MAX_TEXT_LENGTH),
}


def _after(first: Convert, second: Convert) -> Convert:
    def convert(value: Any) -> Any:
        value = first(value)
        return None if value is None else second(value)

    return convert


def _translator(words: Mapping[str, Sequence[str]]) -> Convert:
    meaning = _remembering(WordTable(words).meaning)

    def translate(value: Any) -> Any:
        found = meaning(to_text(value) or "")
        return value if found is None else found

    return translate


def _remembering(look_up: Callable[[str], Any]) -> Callable[[str], Any]:
    """Only the start of a long text is looked at, so that no cache fills with such texts."""
    cached = lru_cache(_WORDS_REMEMBERED)(look_up)
    return lambda word: cached(word[: MAX_TEXT_LENGTH + 1])


def _without(missing: Sequence[str]) -> Convert:
    marks: set[str | float] = {mark.casefold() for mark in missing}
    for mark in missing:
        with suppress(ValueError):
            marks.add(float(mark))

    def convert(value: Any) -> Any:
        plain: Any = value.get(values.XML_TEXT) if type(value) is dict else value
        if type(plain) is str and plain.strip().casefold() in marks:
            return None
        if type(plain) in (str, int, float, Decimal):
            with suppress(ValueError, OverflowError):
                return None if float(plain) in marks else value
        return value

    return convert


def compile_filter(path: str, words: Sequence[str], wanted: bool) -> Filter:
    """With `wanted`, it passes an item whose value is one of the words. Without, it passes the others."""
    get = compile_path(path)
    is_listed = _remembering(WordTable.of(words).__contains__)

    def passes(item: Any, scope: Scope) -> bool:
        value = get(item, scope)
        try:
            word = to_text(value) or ""
        except ValueError:
            # A list or an object is only there or not.
            word = "present" if value else ""
        return bool(is_listed(word)) == wanted

    return passes
