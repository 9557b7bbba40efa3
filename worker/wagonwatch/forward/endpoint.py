"""What every receiver needs: an address that is safe to log, and pauses between tries."""

import random

import httpx

from wagonwatch.core.errors import UserError

TIMEOUT_SECONDS = 30


def parse_url(text: str, option: str) -> httpx.URL:
    """The message does not repeat the URL, which may hold a token."""
    try:
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 65536:
            return url
    except httpx.InvalidURL:
        pass
    raise UserError(f"{option} must be a URL that starts with http:// or https://, and names a host.")


def host_and_port(url: httpx.URL) -> str:
    """The host and port alone."""
    return url.netloc.decode()


def backoff(failures: int, longest: float) -> float:
    """Seconds to wait: about 1, 2, 4..."""
    return min(2.0 ** min(failures - 1, 20), longest) * random.uniform(0.75, 1)


def describe(error: Exception) -> str:
    if isinstance(error, httpx.HTTPStatusError):  # Its own text holds the whole URL.
        return f"HTTP {error.response.status_code}"
    text = f"{type(error).__name__}: {error}".rstrip(":. ")
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return f"{text}; a company's own authority goes in WAGONWATCH_FORWARD_CA_FILE"
    return text
