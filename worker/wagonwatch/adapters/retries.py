"""Trying again after a failure, with growing pauses."""

from collections.abc import AsyncIterable, Callable

import stamina

# Callers report a failure in their own words. stamina would add a log line for every try, and a metric.
stamina.instrumentation.set_on_retry_hooks([])


def retrying(
    on: type[Exception] | Callable[[BaseException], bool],
    first_pause: float,
    longest_pause: float,
    attempts: int | None = None,
) -> AsyncIterable[stamina.Attempt]:
    """Pauses are in seconds, and double each time. Without `attempts`, it never gives up."""
    return stamina.retry_context(
        on, attempts=attempts, timeout=None, wait_initial=first_pause, wait_max=longest_pause, wait_jitter=0
    )
