"""Setting up a process that works through batches of messages."""

import ctypes
import gc
import platform
import sys

# Parameters of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def tune_process() -> None:
    # Batches are many small objects with no cycles, which would set off needless collections.
    gc.freeze()
    gc.set_threshold(250_000, 20, 100)
    # The fetching thread would otherwise wait 5 ms for each of its turns.
    sys.setswitchinterval(0.001)
    if platform.libc_ver()[0] == "glibc":
        # A batch's buffers would go back to the system and be faulted in again, page by page.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 256 << 20)
