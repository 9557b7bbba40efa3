"""Named tokens, and the browser sessions that stand for them."""

import hmac
import re
import time
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from wagonwatch.core.errors import UserError
from wagonwatch_schemas.fields import MAX_ID_LENGTH

SESSION_SECONDS = 7 * 24 * 3600

_SHORTEST = 16
FORM = f"NAME:viewer:SECRET or NAME:operator:SECRET, with a secret of {_SHORTEST} characters or more"
_ENTRY = re.compile(rf"([^:]{{1,{MAX_ID_LENGTH}}}?)\s*:\s*(viewer|operator)\s*:\s*([!-~]{{{_SHORTEST},}})")


class Person(BaseModel):
    name: str
    role: Literal["viewer", "operator"]


@dataclass(frozen=True)
class Tokens:
    people: dict[str, Person] = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "Tokens":
        """Entries end at a comma or a line's end, and `#` starts a comment line."""
        lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
        entries = [entry.strip() for line in lines for entry in line.split(",") if entry.strip()]
        people: dict[str, Person] = {}
        for number, entry in enumerate(entries, 1):
            if not (match := _ENTRY.fullmatch(entry)):
                raise UserError(f"Token {number} must be {FORM}. `openssl rand -hex 24` makes a secret.")
            if match[3] in people:
                raise UserError(f"Token {number} has the secret of an earlier one. Give each its own.")
            people[match[3]] = Person.model_validate({"name": match[1], "role": match[2]})
        return cls(people)

    def __bool__(self) -> bool:
        return bool(self.people)

    def holder(self, given: str) -> Person | None:
        return next((person for secret, person in self.people.items() if _same(secret, given)), None)

    def session(self, secret: str) -> str:
        """Signed with the token, so that any server can check it, and withdrawing the token ends it."""
        return _signed(secret, str(int(time.time()) + SESSION_SECONDS))

    def session_holder(self, session: str) -> Person | None:
        until = session.partition(".")[0]
        found = next((p for secret, p in self.people.items() if _same(_signed(secret, until), session)), None)
        return found if found and int(until) > time.time() else None


def _signed(secret: str, until: str) -> str:
    return f"{until}.{hmac.new(secret.encode(), f'session {until}'.encode(), 'sha256').hexdigest()}"


def _same(ours: str, given: str) -> bool:
    return hmac.compare_digest(ours.encode(), given.encode(errors="replace"))
