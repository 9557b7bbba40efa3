"""Signatures as the Standard Webhooks specification has them."""

import base64
import hmac
import os
import time
from pathlib import Path

from wagonwatch.core.errors import UserError

SECRET = "WAGONWATCH_WEBHOOK_SECRET"
_SHORTEST = 24
_REMEDY = 'Make one with: echo "whsec_$(openssl rand -base64 32)".'


class Signer:
    def __init__(self, secrets: str) -> None:
        """While a secret is being changed, give both with a space between."""
        try:
            given = (secret.removeprefix("whsec_").rstrip("=") for secret in secrets.split())
            self._keys = [base64.b64decode(text + "=" * (-len(text) % 4), validate=True) for text in given]
        except ValueError:
            self._keys = []
        if min(map(len, self._keys), default=0) < _SHORTEST:
            raise UserError(f"A webhook secret is whsec_ and at least {_SHORTEST} bytes in base64. {_REMEDY}")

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
        now = str(int(time.time()))
        digests = (hmac.digest(key, f"{message_id}.{now}.".encode() + body, "sha256") for key in self._keys)
        signatures = " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests)
        return {"webhook-id": message_id, "webhook-timestamp": now, "webhook-signature": signatures}
