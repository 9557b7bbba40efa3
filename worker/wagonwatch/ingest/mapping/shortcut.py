"""A source's usual message, mapped by one generated function with no call for each field.

It covers a mapping that gives one event from a message. Whatever is unusual makes it give up, and the general
mapper then has the message, so only that one ever words a cause. The generated text holds nothing that a
user wrote: keys, names and numbers reach it as variables.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from wagonwatch.ingest.config import ALL, GROUPS, TIMES, MessageField, Source, own_fields, required_fields
from wagonwatch.ingest.mapping.fields import compile_field, number_rule
from wagonwatch.ingest.mapping.paths import ITEM, ROOT, Step, Wildcard, parse_path
from wagonwatch.ingest.mapping.values import EPOCHS, FEBRUARY_1970
from wagonwatch_schemas.fields import MAX_ID_LENGTH

# From a document to its event, or to None.
Shortcut = Callable[[Any], dict[str, Any] | None]


def compile_shortcut(source: Source) -> Shortcut | None:
    """None if the mapping needs more than paths into the document."""
    needs_more = [
        source.root,
        source.each,
        source.before,
        source.long,
        source.keep,
        source.drop,
        source.parts,
    ]
    if any(needs_more) or source.format == "xml" or not source.fields.wagon_id:
        return None
    group = GROUPS[source.table]
    own = {name: getattr(source.fields, name) for name in own_fields(source.table)}
    own = {name: field for name, field in own.items() if field}
    grouped: dict[str, MessageField] = getattr(source.fields, group)
    if ALL in grouped or any(_steps(field) is None for field in [*own.values(), *grouped.values()]):
        return None
    writer = _Writer(source)
    for name, field in own.items():
        writer.add_field("event", name, field, None, name in required_fields(source.table))
    for name, field in grouped.items():
        writer.add_field("group", name, field, group, required=False)
    return writer.finish(group, is_group_required=source.table == "wagons")


def _steps(field: MessageField) -> tuple[Step, ...] | None:
    """Those of its one path into the document, if that is all it has."""
    if field.value is not None:
        return ()
    if len(field.path) != 1 or field.default is not None or field.words:
        return None
    route, *alternatives = parse_path(field.path[0])
    if (
        alternatives
        or route.origin not in (ITEM, ROOT)
        or any(type(step) is Wildcard for step in route.steps)
    ):
        return None
    return route.steps


class _Writer:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._lines = ["if type(document) is not dict: return None", "event = {}", "group = {}"]
        self._variables: dict[str, Any] = {}

    def _variable(self, value: Any) -> str:
        name = f"constant{len(self._variables)}"
        self._variables[name] = value
        return name

    def add_field(
        self, target: str, name: str, field: MessageField, group: str | None, required: bool
    ) -> None:
        self._add_look_up(field)
        store = f"{target}[{self._variable(name)}] ="
        convert = self._variable(compile_field(name, field, self._source, group).convert)
        for condition, expression in self._usual_cases(group or name, field):
            self._lines += [f"{self._branch()} {condition}:", f"    {store} {expression}"]
        self._lines += [
            f"{self._branch()} value is not None and (value := {convert}(value)) is not None:",
            f"    {store} value",
        ]
        if required or field.required:
            self._lines += ["else:", "    return None"]

    def _branch(self) -> str:
        return "elif" if self._lines[-1].startswith(" ") else "if"

    def _add_look_up(self, field: MessageField) -> None:
        if field.value is not None:
            self._lines.append(f"value = {self._variable(field.value)}")
            return
        found = "document"
        steps = _steps(field) or ()
        for depth, step in enumerate(steps, 1):
            key = self._variable(step)
            if type(step) is int:
                # Text could be indexed too.
                self._lines += [f"value = {found}", "if type(value) is not list: return None"]
                found = f"value[{key}]"
            else:
                found += f".get({key})" if depth == len(steps) else f"[{key}]"
        self._lines.append(f"value = {found}")

    def _usual_cases(self, role: str, field: MessageField) -> list[tuple[str, str]]:
        """Conditions under which an expression gives what the field's own converter would."""
        if self._source.missing:
            return []
        if role == "wagon_id":
            return [(f"type(value) is str and len(value) <= {MAX_ID_LENGTH} and value.isalnum()", "value")]
        if role in TIMES and field.format in ("unix", "unix_ms", "unix_us"):
            start, unit = EPOCHS[field.format]
            # Any earlier or later time goes to the converter, which may refuse it.
            first = self._variable((FEBRUARY_1970 - start) // timedelta(microseconds=unit))
            end = (datetime.now(UTC) + timedelta(days=360) - start) // timedelta(microseconds=unit)
            moment = f"{self._variable(start)} + {self._variable(timedelta(microseconds=unit))} * value"
            return [(f"type(value) is int and {first} <= value <= {self._variable(end)}", moment)]
        rule = number_rule(role, field)
        if rule is None or field.format:
            return []
        factor, divisor, offset, low, high = map(self._variable, rule)
        number = f"(number := value * {factor} / {divisor} + {offset})"
        return [(f"(type(value) is float or type(value) is int) and {low} <= {number} <= {high}", "number")]

    def finish(self, group: str, is_group_required: bool) -> Shortcut:
        self._lines += [f"if group or {is_group_required}:", f"    event[{self._variable(group)}] = group"]
        body = "".join(f"        {line}\n" for line in self._lines)
        failures = "(LookupError, TypeError, AttributeError, ValueError, OverflowError)"
        text = f"def shortcut(document):\n    try:\n{body}    except {failures}:\n        return None\n"
        exec(text + "    return event\n", self._variables)
        shortcut: Shortcut = self._variables["shortcut"]
        return shortcut
