"""The text of a `fleet.toml`, written line by line with its comments."""

import json
import re
import textwrap
from typing import Any

_COMMENT_WIDTH = 100


class TomlText:
    def __init__(self) -> None:
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines) + "\n"

    def blank_line(self) -> None:
        self._lines.append("")

    def comment(self, remark: str) -> None:
        printable = "".join(sign if sign.isprintable() else " " for sign in remark)
        self._lines += textwrap.wrap(printable, _COMMENT_WIDTH, initial_indent="# ", subsequent_indent="# ")

    def section(self, *path: str, repeated: bool = False) -> None:
        name = ".".join(map(_key, path))
        self._lines += ["", f"[[{name}]]" if repeated else f"[{name}]"]

    def put(self, key: str, value: Any, remark: str = "", *, commented_out: bool = False) -> None:
        line = f"{'# ' if commented_out else ''}{_key(key)} = {_value(value)}"
        self._lines.append(f"{line:<28}  # {remark}" if remark else line)

    def put_all(self, keys: dict[str, Any]) -> None:
        for key, value in keys.items():
            self.put(key, value)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key(key)} = {_value(inner)}" for key, inner in value.items())
        return f"{{ {pairs} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    # TOML reads JSON's strings, but for the control character DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
