"""What glibc does with freed memory. With any other C library, these do nothing."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# Options of `mallopt`, and the values that glibc itself arrives at in a program with large arrays.
TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4
USUAL = {TRIM_THRESHOLD: 2**26, MMAP_THRESHOLD: 2**25, MMAP_MAX: 2**16}
REUSING = {TRIM_THRESHOLD: 2**31 - 1, MMAP_MAX: 0}

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def return_freed_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep what is freed. Else the system clears pages anew for each training step's gradients."""
    _set(REUSING)
    try:
        yield
    finally:
        _set(USUAL)
        return_freed_memory()


def _set(options: dict[int, int]) -> None:
    if _glibc:
        for option, value in options.items():
            _glibc.mallopt(option, value)
