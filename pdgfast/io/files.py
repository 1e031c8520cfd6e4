"""Reading and writing whole files: gzip, size limits and atomic replacement."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypeAlias

from pdgfast.errors import FileError, FormatError, InputError, TooLargeError

FilePath: TypeAlias = "str | os.PathLike[str]"

MAX_BYTES = 1 << 30  # of a model's text: 200 times the largest bnlearn network
FREE_UNPACKED = 1 << 26  # what a gzip file of any size may unpack to
MAX_RATIO = 50  # beyond FREE_UNPACKED: real networks shrink 5 to 40 times, bombs 1000
_CHUNK = 1 << 20  # bytes read at a time


def file_name(path: object) -> str:
    if not isinstance(path, (str, os.PathLike)) or "\0" in os.fsdecode(path):
        raise InputError(f"expected the path of a file, not {path!r}")
    return os.fsdecode(path)


def is_gzip(name: str) -> bool:
    return name.lower().endswith(".gz")


def _size_limit(name: str, stored: int) -> int:
    """The bytes of text allowed in a file that takes `stored` on disk."""
    return min(MAX_BYTES, max(FREE_UNPACKED, MAX_RATIO * stored)) if is_gzip(name) else MAX_BYTES


def _too_large(name: str, limit: int) -> TooLargeError:
    remedy = " for a gzip file of this size; keep it uncompressed" if limit < MAX_BYTES else ""
    return TooLargeError(f"{name}: the text is longer than the limit of {limit:,} bytes{remedy}")


def read_bytes(path: FilePath) -> bytes:
    """The content of a file, unpacked if its name ends in `.gz`, without a byte-order mark."""
    import gzip
    import zlib

    name = file_name(path)
    chunks: list[bytes] = []
    try:
        size = os.path.getsize(name)
        left = limit = _size_limit(name, size)
        with gzip.open(name) if is_gzip(name) else open(name, "rb") as file:
            while size <= limit and left >= 0 and (chunk := file.read(_CHUNK)):
                chunks.append(chunk)
                left -= len(chunk)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FormatError(f"{name}: not a whole gzip file ({error})") from None
    except OSError as error:
        raise FileError(f"cannot read {name}: {error.strerror}") from error
    if size > limit or left < 0:
        raise _too_large(name, limit)
    return b"".join(chunks).removeprefix(b"\xef\xbb\xbf")


def write_bytes(path: FilePath, data: bytes) -> None:
    """Write a file that `read_bytes` can read back, whole or not at all."""
    import gzip

    name = file_name(path)
    stored = gzip.compress(data, compresslevel=6, mtime=0) if is_gzip(name) else data
    if len(data) > (limit := _size_limit(name, len(stored))):
        raise _too_large(name, limit)
    with atomic_path(name) as temporary, open(temporary, "wb") as file:
        file.write(stored)


@contextmanager
def atomic_path(path: FilePath) -> Iterator[str]:
    """A temporary path to write to. It replaces `path` only if the block ends without an error.

    Links are followed and permissions kept. A device or a pipe is written directly.
    """
    name = file_name(path)
    try:
        mode = os.stat(name).st_mode if os.path.exists(name) else None
        if mode is not None and not (stat.S_ISREG(mode) and os.access(name, os.W_OK)):
            yield name  # a folder or a read-only file then fails with the system's own reason
            return
        final = os.path.realpath(name)
        temporary = os.path.join(os.path.dirname(final), f".{os.urandom(8).hex()}.tmp")
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(temporary, flags, 0o666 if mode is None else 0o600)
        try:
            yield temporary
            os.fsync(descriptor)
            if mode is not None:
                os.chmod(temporary, stat.S_IMODE(mode))
            os.replace(temporary, final)
        finally:
            os.close(descriptor)
            with suppress(FileNotFoundError):
                os.unlink(temporary)
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"cannot write {name}: {error.strerror or error}") from error
