"""`--try`: the events of one message, and what the mapping left unread."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wagonwatch.ingest.config import ALL, Part, Source
from wagonwatch.ingest.mapping.part import as_items
from wagonwatch.ingest.mapping.paths import Scope, compile_path
from wagonwatch.ingest.mapping.values import XML_TEXT, to_number
from wagonwatch.ingest.message import Message, UnmappableError
from wagonwatch.ingest.translator import Translator


class Coverage(NamedTuple):
    # Paths in the message that nothing read.
    unread: list[str]
    # Fields of the mapping whose paths found nothing in any item.
    empty: list[str]


@dataclass
class _Leaf:
    """Stands for a value in a copy of the document, so that a path's result says where it was found."""

    path: str = field(compare=False)
    value: Any


def coverage(translator: Translator, message: Message) -> Coverage:
    leaves: list[_Leaf] = []
    scope = Scope(message, translator.decoder.key)
    read: set[str] = set()
    found: dict[str, bool] = {}
    with suppress(UnmappableError):
        document = _marked(translator.document(message), "", leaves)
        for root in translator.mapper.roots(document, scope):
            scope.root = root
            for part in translator.source.all_parts:
                for label, path, value in _look_ups(translator.source, part, scope):
                    read.update(leaf.path for leaf in _leaves_read(value, label))
                    if label:
                        shown = f"{label} ({path})"
                        found[shown] = found.get(shown, False) or value is not None
    unread = dict.fromkeys(leaf.path for leaf in leaves if leaf.path not in read)
    return Coverage(list(unread), [label for label, was_found in found.items() if not was_found])


def _marked(value: Any, path: str, leaves: list[_Leaf]) -> Any:
    if type(value) is dict:
        return {key: _marked(inner, _below(path, key), leaves) for key, inner in value.items()}
    if type(value) is list:
        # The items of a list of objects are listed once.
        return [
            _marked(inner, _below(path, "*" if type(inner) is dict else str(index)), leaves)
            for index, inner in enumerate(value)
        ]
    if value is None or value == "":
        return value
    leaves.append(_Leaf(path, value))
    return leaves[-1]


def _below(path: str, key: str) -> str:
    step = f'"{key}"' if re.search(r"^\$|[.|\[\]]", key) else key
    return f"{path}.{step}" if path else step


def _look_ups(source: Source, part: Part, scope: Scope) -> Iterator[tuple[str, str, Any]]:
    """The field's name, if it is a field, with each path and what it finds."""
    paths = part.paths
    if source.devices and source.devices.file:
        paths.append(("devices", source.devices.path))
    for list_path in filter(None, [part.each or "$", part.before]):
        for item in as_items(compile_path(list_path)(scope.root, scope), list_path):
            for label, path in paths:
                yield label, path, compile_path(path)(item, scope)
            if not part.long:
                continue
            entries = compile_path(part.long.each)(item, scope) if part.long.each else [item]
            for entry in as_items(entries, part.long.each):
                for path in [*part.long.name.path, part.long.value]:
                    yield "long", path, compile_path(path)(entry, scope)


def _leaves_read(value: Any, label: str) -> list[_Leaf]:
    if type(value) is not dict:
        candidates = [value]
    elif label == f"readings.{ALL}":
        candidates = [leaf for leaf in value.values() if isinstance(leaf, _Leaf) and _is_number(leaf.value)]
    else:
        candidates = list(value.values()) if label.endswith(ALL) else [value.get(XML_TEXT)]
    return [leaf for leaf in candidates if isinstance(leaf, _Leaf)]


def _is_number(value: Any) -> bool:
    try:
        to_number(value)
    except ValueError:
        return False
    return True
