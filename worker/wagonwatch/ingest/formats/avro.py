"""Avro, read with the schema that it was written with. So a schema may change in mid-stream."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader

from wagonwatch.ingest.formats.registry import Schema
from wagonwatch.ingest.message import UnmappableError


def avro_reader(schema: Schema) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    try:
        for text in schema.references.values():
            parse_schema(json.loads(text), named)
        parsed = parse_schema(json.loads(schema.text), named)
        _takes_bytes(parsed, named, (), {})
    except UnmappableError:
        raise
    except Exception as error:  # fastavro's errors have no common class.
        raise UnmappableError(f"Its Avro schema cannot be read: {str(error)[:200]}") from None

    def read(body: bytes) -> Any:
        try:
            return schemaless_reader(BytesIO(body), parsed, None)
        except Exception as error:
            # The error's text may quote the message.
            raise UnmappableError(f"It does not fit its Avro schema ({type(error).__name__})") from None

    return read


def _takes_bytes(schema: Any, named: dict[str, Any], within: tuple[str, ...], known: dict[str, bool]) -> bool:
    """Whether a value of this type takes at least a byte. It refuses the types that no size limit bounds.

    Those are a record that holds itself, which can overflow the reader's stack, and an array of items that
    take no bytes, where a few bytes can ask for any length.
    """
    if isinstance(schema, list):
        for member in schema:
            _takes_bytes(member, named, within, known)
        return True
    if isinstance(schema, str):
        return _takes_bytes(named[schema], named, within, known) if schema in named else schema != "null"
    kind = schema["type"]
    if kind in ("record", "error"):
        name = schema["name"]
        if name in within:
            raise UnmappableError(f"Its Avro record {name} holds itself, which is not accepted")
        if name not in known:
            sizes = [_takes_bytes(field["type"], named, (*within, name), known) for field in schema["fields"]]
            known[name] = any(sizes)
        return known[name]
    if kind == "array" and not _takes_bytes(schema["items"], named, within, known):
        raise UnmappableError("Its Avro schema has an array of empty items, which is not accepted")
    if kind == "map":
        _takes_bytes(schema["values"], named, within, known)
    return bool(schema["size"]) if kind == "fixed" else _takes_bytes(kind, named, within, known)
