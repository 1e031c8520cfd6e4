"""Every error that pdgfast raises."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pdgfast.solution import Solution


class PDGError(Exception):
    """The base of all pdgfast errors."""


class InputError(PDGError, ValueError):
    """An argument, table or record that cannot be used."""


class FormatError(InputError):
    """A file that cannot be read, or a model that a format cannot hold."""


class FileError(PDGError, OSError):
    """A file that the system could not open or write."""


class TooLargeError(InputError, MemoryError):
    """A job past a size limit, refused before its memory is allocated."""


class NonConvexError(InputError):
    """A gamma at which no answer can be proved."""


class InfeasibleError(InputError):
    """A question about the distribution of a model that has none."""


class ZeroProbabilityError(InputError):
    """Evidence that has probability 0."""


class ConvergenceError(PDGError, RuntimeError):
    """A solve that fell short of its tolerance. `solution` is the best that it found."""

    def __init__(self, message: str, solution: Solution | None = None) -> None:
        super().__init__(message)
        self.solution = solution


class MissingExtraError(PDGError, ImportError):
    """An optional dependency that is not installed."""


def require(module: str, extra: str | None = None) -> Any:
    """Import an optional dependency, or name what to install."""
    try:
        return import_module(module)
    except ImportError as error:
        remedy = f'the "{extra}" extra of pdgfast' if extra else "it"
        raise MissingExtraError(f"this needs {module} ({error}): install {remedy}") from error


def check_type(value: object, kind: type, what: str) -> None:
    """Refuse an argument of another class, such as a model in place of its solution."""
    if not isinstance(value, kind):
        raise InputError(f"{what} must be of type {kind.__name__}, not {type(value).__name__}")
