"""The `[files]` section of `fleet.toml`: how a fleet's own exports are spelled."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from wagonwatch.core.config.mapping import (
    DateFormat,
    FieldMapping,
    RecordMapping,
    Words,
    WordTable,
    as_list,
    word_key,
)
from wagonwatch.core.features.feature import Name, Section
from wagonwatch_schemas.events import KINDS

Table = Literal["wagons", "telemetry", "maintenance"]
TABLES: tuple[Table, ...] = ("wagons", "telemetry", "maintenance")
# The meaning of a kind whose rows are not events.
IGNORE = "ignore"


class Spelling(Section):
    """Keys that hold for all the files, and that one table may set differently."""

    encoding: str = "utf-8"
    separator: Annotated[str, Field(pattern=r"^[\t !#-/:-@^|~]$")] | None = None
    decimal: Literal[".", ","] | None = None
    date_format: DateFormat | None = None
    distance_unit: Literal["km", "miles"] = "km"
    missing: Words = ()
    ignore_columns: Words = ()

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


class Source(Spelling, RecordMapping):
    """Files or sheets that give a table, or a part of it, and what their columns are called."""

    file: Words = ()
    sheet: Words = ()
    columns: dict[Name, FieldMapping] = Field(default_factory=dict)


# `[files.maintenance]` is one source, and each `[[files.maintenance]]` is one of several.
Sources = Annotated[tuple[Source, ...], BeforeValidator(as_list), Field(min_length=1)]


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
        self.word_table()
        return self

    def word_table(self) -> WordTable:
        """A kind's own name means that kind, unless the fleet uses the word otherwise."""
        words: dict[str, tuple[str, ...]] = dict(self)
        given = {word_key(word) for listed in words.values() for word in listed}
        for kind in KINDS:
            if kind not in given:
                words[kind] += (kind,)
        return WordTable(words)


class Files(Spelling):
    skip_bad_rows: bool = False
    # The tables are about different wagons, so it is no mistake that they share no id.
    separate_wagons: bool = False
    kinds: KindWords = KindWords()
    wagons: Sources = (Source(),)
    telemetry: Sources = (Source(),)
    maintenance: Sources = (Source(),)

    @field_validator("wagons", "maintenance")
    @classmethod
    def _no_readings(cls, sources: tuple[Source, ...]) -> tuple[Source, ...]:
        if any(source.long for source in sources):
            raise ValueError("only telemetry can be long; move the key under [files.telemetry]")
        return sources

    def sources(self, table: Table) -> list[Source]:
        """The sources of one table, with the shared keys filled in."""
        return [self._filled(source) for source in getattr(self, table)]

    def _filled(self, own: Source) -> Source:
        shared: dict[str, Any] = {
            key: getattr(self, key) for key in Spelling.model_fields if key not in own.model_fields_set
        }
        shared["ignore_columns"] = self.ignore_columns + own.ignore_columns
        return own.model_copy(update=shared)
