"""Logs as one JSON object a line, on standard error."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pythonjsonlogger.json import JsonFormatter

from wagonwatch.core.errors import UserError

_REPEAT_SECONDS = 5


class _LibraryThrottle(logging.Filter):
    """In an outage, the client libraries log the same line at every retry."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        source = (record.pathname, record.lineno)
        if record.name.startswith(("aiokafka", "kafka")):
            if record.created - self._last.get(source, 0) < _REPEAT_SECONDS:
                return False
            self._last[source] = record.created
        return True


def log_as_json(level: str = "INFO") -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_LibraryThrottle())
    names = {"levelname": "level", "name": "logger", "timestamp": "time"}
    handler.setFormatter(JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp=True))
    # Libraries stay at WARNING whatever the level: at DEBUG they print requests, passwords included.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("wagonwatch").setLevel(level)
    # Faust logs under the name of the module that subclasses it.
    logging.getLogger("wagonwatch.stream.faust_compat").setLevel(logging.WARNING)
    # kafka-python warns whenever another thread has kept it waiting for a tenth of a second.
    logging.getLogger("kafka.net.selector").setLevel(logging.ERROR)
    # Python would print these as bare tracebacks.
    threading.excepthook = sys.unraisablehook = _log_uncaught


def _log_uncaught(report: Any) -> None:
    error = (report.exc_type, report.exc_value, report.exc_traceback)
    logging.getLogger("wagonwatch").error("An error was not caught.", exc_info=error)


@contextmanager
def logging_failure() -> Iterator[None]:
    """What stops a service goes in its log too."""
    try:
        yield
    except UserError as error:
        logging.getLogger("wagonwatch").error(str(error))
        raise SystemExit(1) from None
    except Exception:
        logging.getLogger("wagonwatch").exception("Stopped by a fault in Wagonwatch. No input has been lost.")
        raise SystemExit(70) from None
