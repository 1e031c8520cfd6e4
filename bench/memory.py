"""This process's memory, on Linux."""

from pathlib import Path


def megabytes(field: str) -> float:
    """`VmRSS` is the resident memory now, and `VmHWM` its peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6
