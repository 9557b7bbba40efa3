"""The `[files]` section of `fleet.toml`: how a fleet's own exports are spelled."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from wagonwatch.core.features.feature import Name, Section
from wagonwatch.core.naming import plain_name
from wagonwatch_schemas.events import KINDS

Table = Literal["wagons", "telemetry", "maintenance"]
TABLES: tuple[Table, ...] = ("wagons", "telemetry", "maintenance")
NUMBERED_DATES = ("excel", "unix", "unix_ms")

Words = Annotated[tuple[str, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])]


def word_key(word: str) -> str:
    """`Road call` and `ROAD_CALL` are one word."""
    return plain_name(word) or word.strip()


class Spelling(Section):
    """Keys that hold for all the files, and that one table may set differently."""

    encoding: str = "utf-8"
    separator: Annotated[str, Field(pattern=r"^[\t !#-/:-@^|~]$")] | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    distance_unit: Literal["km", "miles"] = "km"
    missing: Words = ()

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError(
                f'{name!r} is not an encoding; use a name such as "cp1252" or "utf-16"'
            ) from None
        return name

    @field_validator("date_format")
    @classmethod
    def _has_a_year(cls, given: str | None) -> str | None:
        if given and given not in NUMBERED_DATES and not any(year in given for year in ("%Y", "%y", "%F")):
            raise ValueError('write it with % codes, such as "%d/%m/%Y", or as "excel", "unix" or "unix_ms"')
        return given


class Source(Spelling):
    """Where one table is, and what its columns are called."""

    file: Words = ()
    sheet: str | None = None
    columns: dict[Name, Annotated[Words, Field(min_length=1)]] = Field(default_factory=dict)


class KindWords(Section):
    """A fleet's own words for each kind. Rows with a word under `ignore` are not events."""

    inspection: Words = ()
    preventive: Words = ()
    repair: Words = ()
    defect: Words = ()
    failure: Words = ()
    ignore: Words = ()

    @model_validator(mode="after")
    def _one_meaning_each(self) -> Self:
        self.meanings()
        return self

    def meanings(self) -> dict[str, str]:
        given: dict[str, str] = {}
        for kind, words in self:
            for word in words:
                if given.setdefault(word_key(word), kind) != kind:
                    raise ValueError(f"{word!r} is under both {given[word_key(word)]} and {kind}; keep one")
        return {str(kind): str(kind) for kind in KINDS} | given


class Files(Spelling):
    skip_bad_rows: bool = False
    kinds: KindWords = KindWords()
    wagons: Source = Source()
    telemetry: Source = Source()
    maintenance: Source = Source()

    def source(self, table: Table) -> Source:
        """One table's keys, with the shared ones filled in."""
        own: Source = getattr(self, table)
        shared: dict[str, Any] = {
            key: getattr(self, key) for key in Spelling.model_fields if key not in own.model_fields_set
        }
        return own.model_copy(update=shared)
