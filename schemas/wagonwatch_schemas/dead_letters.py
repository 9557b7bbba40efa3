"""A message that could not be applied.

On the topic, a dead letter has the original's key and bytes, so that any message that fitted on its
own topic fits here too. This object is the JSON in its `wagonwatch-dead-letter` header.
"""

from typing import Literal

from pydantic import Field

from wagonwatch_schemas.alerts import Output

HEADER = "wagonwatch-dead-letter"

Category = Literal["invalid", "too_large", "future", "too_late", "too_many", "conflict", "stale_action"]


class SourceMessage(Output):
    """What the bridge needs, besides the key and the value, to map a message again."""

    name: str = Field(description="The source's name in `sources.toml`.")
    attempt: int = Field(0, description="How often it had been retried.")
    timestamp: int | None = Field(None, description="When it was sent, in milliseconds since 1970.")
    url: str | None = Field(None, description="What followed the source's path in a POST.")
    headers: list[tuple[str, str]] = Field([], description="Names, and values in base64.")
    is_document: bool = Field(False, description="The value is JSON of the message without its omitted keys.")
    items: list[int] | None = Field(None, description="The items that gave no event, if others did.")


class DeadLetter(Output):
    format: int = 1
    topic: str
    partition: int
    offset: int
    category: Category
    cause: str
    truncated: bool = Field(False, description="The value is cut short; the whole is at the source position.")
    source: SourceMessage | None = Field(
        None,
        description="Set by `wagonwatch ingest`. `topic` is then the source's own, or the path of a POST.",
        exclude_if=lambda source: source is None,
    )
