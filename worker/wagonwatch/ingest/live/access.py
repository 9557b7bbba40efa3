"""Who may post to a source."""

import base64
import hmac
import os
from contextlib import suppress

from wagonwatch.adapters.settings import read_secret
from wagonwatch.ingest.formats.decoder import source_variable

SHARED_VARIABLE = "WAGONWATCH_INGEST_TOKEN"


class Secrets:
    """A source's own secrets, or else the shared ones. Several stand with spaces between."""

    def __init__(self, source_name: str) -> None:
        given = _read(source_variable(source_name, "TOKEN")) or _read(SHARED_VARIABLE)
        self._secrets = [_as_bytes(secret) for secret in given.split()]

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def accepts(self, offered: str) -> bool:
        return any(hmac.compare_digest(_as_bytes(offered), secret) for secret in self._secrets)

    def accepts_header(self, authorization: str) -> bool:
        """As a bearer token, or as the password of basic authentication."""
        scheme, _, credentials = authorization.partition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                return self.accepts(base64.b64decode(credentials).decode().partition(":")[2])
        return scheme.lower() == "bearer" and self.accepts(credentials.strip())


def _read(variable: str) -> str:
    return (read_secret(f"{variable}_FILE") or os.environ.get(variable, "")).strip()


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="replace")
