"""One spelling for values, whether they come from a file or from a message, and their hashes."""

import glob
import re
from fnmatch import fnmatchcase
from functools import lru_cache

import xxhash

Scalar = str | float | bool

_WHOLE_WITH_POINT = re.compile(r"(-?[0-9]+)\.0+")
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def digest(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode(errors="replace")) - 2**63


def as_text(value: Scalar) -> str:
    """12, 12.0 and "12.0" are all "12", and True and "TRUE" are "true". Spaces are single."""
    text = " ".join(str(value).split())
    if text.lower() in ("true", "false"):
        return text.lower()
    whole = _WHOLE_WITH_POINT.fullmatch(text)
    return whole[1] if whole else text


@lru_cache(maxsize=8192, typed=True)
def folded(value: Scalar) -> str:
    """The same for all spellings of one word."""
    return as_text(value).casefold()


def category_key(value: Scalar) -> float:
    """A category as a float, the same in every process and for every model."""
    return float(digest(folded(value)) >> 11)


def detail_digest(name: str, value: Scalar) -> int:
    """A file's "900.50" and a message's 900.5 give the same."""
    text = folded(value)
    return digest(f"{name}={float(text)!r}" if _JSON_NUMBER.fullmatch(text) else f"{name}={text}")


def fits_pattern(text: str, pattern: str) -> bool:
    """A star stands for any characters, or none. No other character is special."""
    return fnmatchcase(text, "*".join(map(glob.escape, pattern.split("*"))))
