"""How a record of another system becomes an event: declarations that know nothing of its format.

A path says where a value is in the record. In a file it is a column's header.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from wagonwatch.core.features.feature import Section
from wagonwatch.core.naming import plain_name

NUMBERED_DATES = ("excel", "unix", "unix_ms")
# The format of a time whose dates stand for their whole month.
WHOLE_MONTH = "month"


def _as_word(given: Any) -> Any:
    return str(given).lower() if isinstance(given, bool) else given


def as_list(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _checked_date_format(given: str, names: tuple[str, ...] = NUMBERED_DATES) -> str:
    if given and given not in names and not any(year in given for year in ("%Y", "%y", "%F")):
        listing = ", ".join(f'"{name}"' for name in names[:-1]) + f' or "{names[-1]}"'
        raise ValueError(f'write it with % codes, such as "%d/%m/%Y", or as {listing}')
    return given


Word = Annotated[str, BeforeValidator(_as_word)]
Words = Annotated[tuple[Word, ...], BeforeValidator(as_list)]
SomeWords = Annotated[Words, Field(min_length=1)]
DateFormat = Annotated[str, AfterValidator(_checked_date_format)]


def word_key(word: str) -> str:
    """`Road call` and `ROAD_CALL` are one word."""
    return plain_name(word) or word.strip()


class WordTable:
    """The meanings of another system's words, whatever their case and punctuation.

    A word that ends in `*` is a prefix, so `*` alone stands for every other word. A whole word wins over
    a prefix, and a longer prefix over a shorter one. The empty word is matched by itself alone.
    """

    def __init__(self, words: Mapping[str, Iterable[str]]) -> None:
        self._whole: dict[str, str] = {}
        prefixes: dict[str, str] = {}
        for meaning, listed in words.items():
            for word in listed:
                is_prefix = word.endswith("*")
                table = prefixes if is_prefix else self._whole
                key = _prefix_key(word.removesuffix("*")) if is_prefix else word_key(word)
                if table.setdefault(key, meaning) != meaning:
                    raise ValueError(f"{word!r} is under both {table[key]} and {meaning}; keep one")
        self._prefixes = sorted(prefixes.items(), reverse=True)

    @classmethod
    def of(cls, words: Iterable[str]) -> Self:
        """A plain list of words, to be asked with `in`."""
        return cls({"listed": words})

    def __contains__(self, word: str) -> bool:
        return self.meaning(word) is not None

    def meaning(self, word: str) -> str | None:
        key = word_key(word)
        if key in self._whole or not key:
            return self._whole.get(key)
        return next((meaning for start, meaning in self._prefixes if f"{key}_".startswith(start)), None)


def _prefix_key(prefix: str) -> str:
    """A closing mark is kept, so that `1.3.*` takes 1.3.2 and not 1.30."""
    key = word_key(prefix)
    return f"{key}_" if plain_name(prefix) and not prefix[-1].isalnum() else key


class FieldMapping(Section):
    """Where one field of an event comes from. A path, or a list of paths, may stand for the whole table."""

    named_formats: ClassVar[tuple[str, ...]] = (WHOLE_MONTH, *NUMBERED_DATES)

    # Several paths are joined, with `join` between them.
    path: Words = ()
    join: str | None = None
    # The same value for every record.
    value: Word | None = None
    # Our word = their words. A word that is not listed stays as it is.
    words: dict[str, Words] = Field(default_factory=dict)
    format: str | None = None
    scale: float | None = Field(None, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, given: Any) -> Any:
        return given if isinstance(given, dict | cls) else {"path": given}

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if bool(self.path) == (self.value is not None):
            raise ValueError(
                'give either a path, as in "Job type", or a constant, as in { value = "repair" }'
            )
        if self.scale == 0:
            raise ValueError("scale must not be 0")
        _checked_date_format(self.format or "", self.named_formats)
        WordTable(self.words)
        return self

    @property
    def is_plain(self) -> bool:
        """Is it one value of the record, taken as it is?"""
        return len(self.path) == 1 and not self.words and self.format is None


class LongReadings(Section):
    """Records that hold one reading each: its name in one place, and its value in another."""

    name: FieldMapping
    value: str


class RecordMapping(Section):
    """Which records are events. One is kept if it matches all of `keep` and none of `drop`."""

    keep: dict[str, SomeWords] = Field(default_factory=dict)
    drop: dict[str, SomeWords] = Field(default_factory=dict)
    long: LongReadings | None = None
