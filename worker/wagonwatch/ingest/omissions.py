"""Removing secrets and personal fields from a document."""

import re
from collections.abc import Iterable
from typing import Any

# Stands for text that held an omitted key.
OMITTED_TEXT = "(omitted)"


def omission_key(name: str) -> str:
    """`ITSS_PassPhrase`, `itssPassphrase` and the XML attribute `@ITSS-PassPhrase` are one name."""
    return name.casefold().replace("_", "").replace("-", "").replace(" ", "").removeprefix("@")


class Omissions:
    def __init__(self, names: Iterable[str]) -> None:
        self._keys = {omission_key(name) for name in names}
        spellings = "|".join("[-_ ]*".join(map(re.escape, key)) for key in self._keys)
        # As a key of JSON or of a form, or as the name in a tag.
        self._find_in_text = re.compile(rf"""\b(?:{spellings})\\*["']?\s*[:=>]""", re.IGNORECASE).search

    def __bool__(self) -> bool:
        return bool(self._keys)

    def __contains__(self, name: str) -> bool:
        return omission_key(name) in self._keys

    def remove_from(self, document: Any) -> None:
        """Text that holds such a key goes too, since senders do put one message in another as text."""
        waiting = [document]
        children: Iterable[tuple[Any, Any]]
        while waiting:
            parent = waiting.pop()
            if type(parent) is dict:
                for name in [name for name in parent if omission_key(name) in self._keys]:
                    del parent[name]
                children = parent.items()
            else:
                children = enumerate(parent) if type(parent) is list else ()
            for place, child in children:
                if type(child) in (dict, list):
                    waiting.append(child)
                elif type(child) is str and self._find_in_text(child):
                    parent[place] = OMITTED_TEXT
