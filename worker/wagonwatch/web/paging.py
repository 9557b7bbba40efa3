"""Cursors. Each names the last item of a page, so items that come and go do not shift the next one."""

import base64
from typing import Annotated

from fastapi import Query
from pydantic import Field, FiniteFloat, TypeAdapter

from wagonwatch.core.errors import UserError

# An item's position in a ranking: its sort key, and its wagon id to break ties.
Position = tuple[float, str]
Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[str | None, Query(max_length=1500, description="The `next` of the page before.")]
Next = Annotated[str | None, Field(description="The `cursor` of the next page, or null on the last.")]

_POSITION = TypeAdapter(tuple[FiniteFloat, str])


def cursor_at(position: Position) -> str:
    return base64.urlsafe_b64encode(_POSITION.dump_json(position)).decode()


def position_of(cursor: str | None) -> Position | None:
    try:
        return _POSITION.validate_json(base64.urlsafe_b64decode(cursor)) if cursor else None
    except ValueError:
        raise UserError("cursor: it must be the `next` of an earlier page.") from None
