"""XML as a document. Names lose their prefix, an attribute is `@name`, and a repeated element is a list."""

from typing import Any
from xml.parsers import expat

from wagonwatch.ingest.mapping.values import XML_TEXT
from wagonwatch.ingest.message import MAX_DEPTH, UnmappableError


class _Builder:
    def __init__(self) -> None:
        self.document: dict[str, Any] = {}
        # The children and the pieces of text of each element that is still open.
        self._open: list[tuple[dict[str, Any], list[str]]] = [(self.document, [])]

    def start(self, _name: str, attributes: dict[str, str]) -> None:
        if len(self._open) > MAX_DEPTH:
            raise UnmappableError(f"The XML is more than {MAX_DEPTH} elements deep", "too_large")
        self._open.append(({"@" + _local(name): value for name, value in attributes.items()}, []))

    def text(self, piece: str) -> None:
        _, pieces = self._open[-1]
        pieces.append(piece)

    def end(self, name: str) -> None:
        children, pieces = self._open.pop()
        text = "".join(pieces).strip()
        if children and text:
            children[XML_TEXT] = text
        value = children or text
        siblings, _ = self._open[-1]
        name = _local(name)
        if name not in siblings:
            siblings[name] = value
        elif type(siblings[name]) is list:
            siblings[name].append(value)
        else:
            siblings[name] = [siblings[name], value]


def _local(name: str) -> str:
    return name.rpartition(":")[2]


def _refuse_doctype(*_: object) -> None:
    # Entities can be declared nowhere else, so none is ever expanded or fetched.
    raise UnmappableError("The XML has a DOCTYPE, which is not accepted")


def parse_xml(body: bytes) -> dict[str, Any]:
    builder = _Builder()
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.text
    try:
        parser.Parse(body, True)
    except expat.ExpatError as error:
        raise UnmappableError(f"It is not XML: {error}") from None
    except (LookupError, ValueError):
        raise UnmappableError("The XML declares an encoding that cannot be read; use UTF-8") from None
    return builder.document
