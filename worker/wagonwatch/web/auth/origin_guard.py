"""Keeping other web pages out: the Host and Origin checks, and the content security policy."""

from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wagonwatch.adapters.network import is_loopback
from wagonwatch.web.errors import error_response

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


class OriginGuard:
    def __init__(self, app: ASGIApp, hosts: Collection[str] | None) -> None:
        """`hosts` are the names to answer to, beside loopback's. None allows any."""
        self.app = app
        self.hosts = hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                headers.setdefault("Cache-Control", "no-cache" if "etag" in headers else "no-store")
            await send(message)

        cause = self._objection(scope)
        responder = error_response(403, cause) if cause else self.app
        return await responder(scope, receive, send_with_headers)

    def _objection(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        origin = headers.get("origin")
        site = headers.get("sec-fetch-site")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        # A hostile page can point its own name at this machine, and would then count as the same origin.
        if self.hosts is not None and not (is_loopback(name) or name in self.hosts):
            return "This server does not answer to that host name. Add it with `serve --allow-host`."
        follows_a_link = scope["method"] == "GET" and scope["path"] == "/"
        # Sec-Fetch-Site is trusted before Origin, since a proxy may have rewritten the Host.
        if site == "same-origin" or follows_a_link:
            return None
        _, _, origin_host = (origin or "").partition("://")
        if site not in (None, "none") or (origin and origin_host != host):
            return "Requests from other web pages are refused."
        return None
