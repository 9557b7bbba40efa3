"""Reaching whichever server the Sentinels name as the primary."""

from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio import Redis
from redis.asyncio.sentinel import Sentinel

from wagonwatch.adapters.settings import Settings
from wagonwatch.core.errors import UserError

SCHEMES = ("redis+sentinel", "rediss+sentinel")
URL_FORM = "redis+sentinel://host:26379,other:26379/NAME, where NAME is the primary's name in sentinel.conf"

_PORT = 26379
# Of the primary's options, those that also suit a Sentinel.
_SHARED = ("socket_connect_timeout", "driver_info", "ssl", "ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


def open_sentinel(settings: Settings, options: dict[str, Any]) -> tuple[Sentinel, Redis]:
    """The Sentinels and the primary's client. The caller closes both."""
    parts = urlsplit(settings.redis.get_secret_value())
    name, _, database = parts.path.strip("/").partition("/")
    hosts = [urlsplit(f"//{host}") for host in parts.netloc.split(",")]
    is_whole = name and all(host.hostname for host in hosts)
    if not is_whole or parts.query or "@" in parts.netloc:
        raise UserError(
            f"For Sentinel, WAGONWATCH_REDIS must be {URL_FORM}. Passwords go in WAGONWATCH_REDIS_PASSWORD "
            "and WAGONWATCH_REDIS_SENTINEL_PASSWORD."
        )
    options = options | {"ssl": parts.scheme.startswith("rediss")}
    password = settings.redis_sentinel_password
    sentinel_options = {key: options[key] for key in _SHARED if key in options} | {
        # One that hangs must soon give way to the next.
        "socket_timeout": settings.redis_connect_seconds,
        "username": settings.redis_sentinel_username,
        "password": password and password.get_secret_value(),
    }
    addresses = [(str(host.hostname), host.port or _PORT) for host in hosts]
    sentinel = Sentinel(addresses, sentinel_kwargs=sentinel_options)
    return sentinel, sentinel.master_for(unquote(name), db=int(database or 0), **options)
