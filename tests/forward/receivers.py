"""A web server that receives webhooks, and helpers for the forwarder's tests."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from click.testing import CliRunner

from wagonwatch.cli import main

LOOPBACK_ONLY = {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
FORWARD_ENV = LOOPBACK_ONLY | {"WAGONWATCH_WEBHOOK_SECRET": "whsec_" + "c2VjcmV0" * 4}


@contextmanager
def receiver(answer, tls=None):
    """Yields its URL. `answer(headers, body)` gives each request's status. `tls` is an SSL context."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.send_response(
                answer(dict(self.headers), self.rfile.read(int(self.headers["content-length"])))
            )
            self.send_header("Content-Length", "0")
            self.end_headers()

        def do_GET(self):
            """As an Alertmanager that holds no alert."""
            self.send_response(200)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"[]")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def command(site, *arguments):
    """Run a short command in this process, which spares its start-up. Returns what it printed."""
    done = CliRunner().invoke(main, list(map(str, arguments)), env=site.env, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def logged(child):
    return [
        json.loads(line) for line in child.log.read_text().splitlines(keepends=True) if line.endswith("}\n")
    ]
