"""Settings for a process that is FairWhy's own. The Python API leaves its caller's process as it is."""

import atexit
import ctypes
import gc
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these options


def tune_process() -> None:
    """Call this before torch is imported."""
    # By default, importing torch and reading a dataset spend seconds in collections. The first waits for the imports.
    gc.set_threshold(2_000_000)
    gc.callbacks.append(lambda phase, info: gc.set_threshold(200_000))
    atexit.register(gc.freeze)  # leaving would collect once more
    # Each layer would otherwise get its arrays' memory from the kernel anew, a small page at a time.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_TRIM_THRESHOLD, 256 * 2**20)
