"""Keeping other web pages out: the Host and Origin checks, and the content security policy."""

from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wagonwatch.web.errors import refusal

_HEADERS = {
    # Plotly styles what it draws inline.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, hosts: Collection[str] | None) -> None:
        """`hosts` are the names to answer to, beside loopback's. None allows any."""
        self.app, self.hosts = app, hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                headers.setdefault("Cache-Control", "no-cache" if "etag" in headers else "no-store")
            await send(message)

        cause = self._objection(scope)
        return await (refusal(403, cause) if cause else self.app)(scope, receive, stamped)

    def _objection(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host, origin, site = headers.get("host", ""), headers.get("origin"), headers.get("sec-fetch-site")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        # A hostile page can point its own name at this machine, and would then count as the same origin.
        if self.hosts is not None and not (is_loopback(name) or name in self.hosts):
            return "This server does not answer to that host name. Add it with `serve --allow-host`."
        follows_a_link = scope["method"] == "GET" and scope["path"] == "/"
        # The browser's own word comes first, since a proxy may have rewritten the Host.
        if site == "same-origin" or follows_a_link:
            return None
        if site not in (None, "none") or (origin and origin.partition("://")[2] != host):
            return "Requests from other web pages are refused."
        return None
