"""Paths, which say where a value is in a message. docs/sources.md#paths gives the syntax."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from enum import Enum
from typing import Any, NamedTuple

from wagonwatch.ingest.message import UnmappableError


class Wildcard(Enum):
    FIRST = "*"
    ANY_DEPTH = "**"


Step = str | int | Wildcard

ITEM = ""
ROOT = "$"
ORIGINS = (ROOT, "$key", "$headers", "$time", "$url", "$number")

_STEP = re.compile(
    r"""\[(?P<index>-?[0-9]{1,9})\]
      | \.?\["(?P<in_brackets>[^"]*)"\] | \.?\['(?P<in_single>[^']*)'\]
      | \."(?P<quoted>[^"]*)"
      | \.(?P<plain>[^.|"\[\]]+)""",
    re.VERBOSE,
)
_INDEX = re.compile(r"0|-?[1-9][0-9]{0,8}")


class Route(NamedTuple):
    """One of a path's alternatives."""

    origin: str
    steps: tuple[Step, ...]


class Scope:
    """What a path can reach besides the current item."""

    __slots__ = ("message", "number", "read_key", "root", "searched")

    def __init__(self, message: Any, read_key: Callable[[Any], Any]) -> None:
        self.message = message
        self.read_key = read_key
        self.root: Any = None
        # Of the current item, from 1.
        self.number = 1
        # For each path that searches from `$`: the last root, and what it found there.
        self.searched: dict[tuple[Step, ...], tuple[Any, Any]] = {}


# From the current item to a value, or None if there is none.
Getter = Callable[[Any, Scope], Any]


def parse_path(path: str) -> list[Route]:
    """Raises `ValueError` with the remedy."""
    routes = []
    rest = path.strip()
    while True:
        route, rest = _parse_route(rest, path)
        routes.append(route)
        if not rest:
            return routes
        rest = rest.removeprefix("|").lstrip()


def _parse_route(text: str, path: str) -> tuple[Route, str]:
    origin = re.match(r"\$\w*", text)
    if origin and origin[0] not in ORIGINS:
        raise ValueError(
            f"{origin[0]} is not one of {', '.join(ORIGINS)}; put a key that starts with $ in double quotes"
        )
    if origin:
        text = text[origin.end() :]
    elif not text.startswith("["):
        text = "." + text
    steps: list[Step] = []
    while found := _STEP.match(text):
        steps.append(_step(found))
        text = text[found.end() :]
    text = text.lstrip()
    if not (origin or steps) or (text and not text.startswith("|")):
        raise ValueError(f"""{path!r} is not a path; write it as "a.b.0", as 'a."odd.key"' or as "a | b\"""")
    if steps and steps[-1] is Wildcard.ANY_DEPTH:
        raise ValueError(f'{path!r} needs a key after **, as in "**.Report"')
    return Route(origin[0] if origin else ITEM, tuple(steps)), text


def _step(found: re.Match[str]) -> Step:
    text = found[found.lastgroup or 0]
    if found.lastgroup == "index":
        return int(text)
    if found.lastgroup != "plain":
        return text
    text = text.strip()
    if text in ("*", "**"):
        return Wildcard(text)
    return int(text) if _INDEX.fullmatch(text) else text


def is_of_message(path: str) -> bool:
    """Is its value the same for every item of a message?"""
    return all(route.origin not in (ITEM, "$number") for route in parse_path(path))


def header_name(route: Route) -> str:
    return ".".join(map(str, route.steps)).lower()


def compile_path(path: str) -> Getter:
    getters = [_compile_route(route) for route in parse_path(path)]
    if len(getters) == 1:
        return getters[0]

    def first_found(item: Any, scope: Scope) -> Any:
        for get in getters:
            value = get(item, scope)
            if value is not None and value != "":
                return value
        return None

    return first_found


def _compile_route(route: Route) -> Getter:
    steps = route.steps
    if route.origin == "$headers":
        name = header_name(route)
        return lambda _item, scope: _header(scope.message, name)
    if route.origin not in (ITEM, ROOT):
        start = _STARTS[route.origin]
        return lambda _item, scope: follow(start(scope), steps)
    from_root = route.origin == ROOT
    if from_root and Wildcard.ANY_DEPTH in steps:
        return lambda _item, scope: _follow_once(scope, steps)
    if not all(type(step) is str for step in steps):
        return lambda item, scope: follow(scope.root if from_root else item, steps)

    def by_keys(item: Any, scope: Scope) -> Any:
        value = scope.root if from_root else item
        try:
            for key in steps:
                value = value[key]
        except (KeyError, TypeError):
            return None
        return value

    return by_keys


def _follow_once(scope: Scope, steps: tuple[Step, ...]) -> Any:
    """To search a large message again for each of its items would take minutes."""
    root, found = scope.searched.get(steps, (None, None))
    if root is not scope.root:
        found = follow(scope.root, steps)
        scope.searched[steps] = (scope.root, found)
    return found


def follow(value: Any, steps: tuple[Step, ...]) -> Any:
    at_any_depth = False
    for step in steps:
        if step is Wildcard.ANY_DEPTH:
            at_any_depth = True
            continue
        value = _search(value, step) if at_any_depth else _child(value, step)
        at_any_depth = False
        if value is None:
            return None
    return value


def _child(value: Any, step: Step) -> Any:
    if type(step) is str:
        return value.get(step) if type(value) is dict else None
    if type(step) is not int:
        return next(iter(_children(value)), None)
    if type(value) is list:
        return value[step] if -len(value) <= step < len(value) else None
    if type(value) is dict and str(step) in value:
        return value[str(step)]
    # XML cannot tell a list of one from a single element.
    return value if step in (0, -1) else None


def _children(value: Any) -> Any:
    if type(value) is dict:
        return value.values()
    return value if type(value) is list else ()


def _search(top: Any, step: Step) -> Any:
    """The match nearest to the top. To pick one of several would lose the others, or mix them up."""
    level = [top]
    while level:
        found = [_child(value, step) for value in level]
        matches = [match for match in found if match is not None]
        if len(matches) > 1 and matches.count(matches[0]) < len(matches):
            name = step.value if isinstance(step, Wildcard) else step
            raise UnmappableError(f"**.{name} finds several values that differ; give a fuller path")
        if matches:
            return matches[0]
        level = [child for value in level for child in _children(value) if type(child) in (dict, list)]
    return None


def _header(message: Any, name: str) -> str | None:
    for given, value in reversed(message.headers):
        if given.lower() == name and value is not None:
            return str(value, "utf-8", "replace")
    return None


def _sent_at(scope: Scope) -> datetime | None:
    milliseconds = scope.message.timestamp
    if milliseconds is None or not 0 < milliseconds < 1e14:
        return None
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


_STARTS: dict[str, Callable[[Scope], Any]] = {
    "$key": lambda scope: scope.read_key(scope.message),
    "$time": _sent_at,
    "$url": lambda scope: getattr(scope.message, "url", None),
    "$number": lambda scope: scope.number,
}
