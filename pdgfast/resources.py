"""The threads and memory that this process may use."""

from __future__ import annotations

import os
from numbers import Integral

from pdgfast._core.threads import OPENMP, max_threads
from pdgfast.errors import InputError

MAX_THREADS = 1024  # the runtime aborts if the system refuses it a thread


def thread_count(n_threads: int | None) -> int:
    """The number of threads that a call means."""
    if n_threads is None:
        return max_threads()
    if not isinstance(n_threads, Integral) or not 1 <= n_threads <= MAX_THREADS:
        raise InputError(f"n_threads must be an integer from 1 to {MAX_THREADS}, not {n_threads!r}")
    return int(n_threads) if OPENMP else 1


def memory_budget() -> float:
    """The bytes that one job may allocate by default."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2


def in_bytes(size: float) -> str:
    """A size for a message, such as `1.5 GB`."""
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"
