"""The real clock, which the core never reads."""

import time


def real_time() -> int:
    return time.time_ns() // 1000
