"""Setting up a process for speed."""

import atexit
import ctypes
import gc
import platform
import sys

# Parameters of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def collect_garbage_seldom() -> None:
    """Imports make many objects that last to the end.

    Searching them for garbage, again and again and on the way out, takes a third of a short command's time.
    """
    gc.set_threshold(250_000)
    atexit.register(gc.freeze)


def tune_process() -> None:
    """For one that works through batches of messages."""
    gc.freeze()
    # Batches are many small objects with no cycles, which would set off needless collections.
    # A higher threshold would make each collection a long pause.
    gc.set_threshold(50_000, 20, 100)
    # The fetching thread would otherwise wait 5 ms for each of its turns.
    sys.setswitchinterval(0.001)
    if platform.libc_ver()[0] == "glibc":
        # A batch's buffers would go back to the system and be faulted in again, page by page.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 256 << 20)
