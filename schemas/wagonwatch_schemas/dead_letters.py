"""A message that could not be applied.

On the topic, a dead letter has the original's key and bytes, so that any message that fitted on its
own topic fits here too. This object is the JSON in its `wagonwatch-dead-letter` header.
"""

from typing import Literal

from pydantic import Field

from wagonwatch_schemas.alerts import Output

HEADER = "wagonwatch-dead-letter"

Category = Literal["invalid", "too_large", "future", "too_late", "too_many", "conflict", "stale_action"]


class DeadLetter(Output):
    format: int = 1
    topic: str
    partition: int
    offset: int
    category: Category
    cause: str
    truncated: bool = Field(False, description="The value is cut short; the whole is at the source position.")
