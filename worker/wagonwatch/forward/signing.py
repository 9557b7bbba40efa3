"""Signatures as the Standard Webhooks specification has them."""

import base64
import os
from datetime import UTC, datetime
from pathlib import Path

from standardwebhooks import Webhook

from wagonwatch.core.errors import UserError

SECRET = "WAGONWATCH_WEBHOOK_SECRET"
_SHORTEST_BYTES = 24
_REMEDY = 'Make one with: echo "whsec_$(openssl rand -base64 32)".'


class Signer:
    def __init__(self, secrets: str) -> None:
        """While a secret is being changed, give both with a space between."""
        keys = [_decode(secret) for secret in secrets.split()]
        if min(map(len, keys), default=0) < _SHORTEST_BYTES:
            raise UserError(
                f"A webhook secret is whsec_ and at least {_SHORTEST_BYTES} bytes in base64. {_REMEDY}"
            )
        self._signers = [Webhook(key) for key in keys]

    @classmethod
    def from_environment(cls) -> "Signer":
        if path := os.environ.get(f"{SECRET}_FILE"):
            return cls(Path(path).read_text(encoding="utf-8-sig", errors="replace"))
        if secrets := os.environ.get(SECRET):
            return cls(secrets)
        raise UserError(
            f"A webhook needs a secret in {SECRET}, or in the file {SECRET}_FILE names. {_REMEDY}"
        )

    def headers(self, message_id: str, body: bytes) -> dict[str, str]:
        now = datetime.now(UTC)
        return {
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(signer.sign(message_id, now, body) for signer in self._signers),
        }


def _decode(secret: str) -> bytes:
    """Empty unless it is base64. The library would skip stray characters, and sign with another key."""
    text = secret.removeprefix("whsec_").rstrip("=")
    padding = "=" * (-len(text) % 4)
    try:
        return base64.b64decode(text + padding, validate=True)
    except ValueError:
        return b""
