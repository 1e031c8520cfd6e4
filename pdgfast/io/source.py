"""A file being read: where an error lies, and how much the file may make us allocate."""

from __future__ import annotations

from pdgfast.errors import FormatError, InputError, TooLargeError
from pdgfast.io.files import stated_encoding

MAX_IMPLIED = 1 << 27  # bytes of states and entries that a file implies but does not spell out
STATE_BYTES = 100  # what one state costs: a string, and its place in a tuple and a set
NOT_UTF8 = "not UTF-8 text; name its encoding with --encoding, or in Python with encoding="
_MESSAGE = 600  # characters kept of a message, which may quote a token of any length


class Source:
    """The name and bytes of a file, and how to read it. A place in it is a byte offset."""

    def __init__(
        self, name: str, data: bytes, normalize: bool = False, encoding: str | None = None
    ) -> None:
        self.name, self.data, self.normalize = name, data, normalize
        encoding = stated_encoding(data, encoding)
        self.recoded = encoding is not None  # so an XML declaration no longer holds
        if encoding is not None:
            try:
                self.data = data.decode(encoding).removeprefix("\ufeff").encode()
            except UnicodeError as error:
                raise self.error(f"not {encoding} text ({error}); see --encoding") from None
        self._allowance = MAX_IMPLIED + STATE_BYTES * len(data) // 8

    def error(
        self, message: str, place: int | None = None, kind: type[InputError] = FormatError
    ) -> InputError:
        if len(message) > _MESSAGE:
            message = f"{message[: _MESSAGE // 2]} ... {message[-_MESSAGE // 2 :]}"
        if place is None:
            return kind(f"{self.name}: {message}")
        line = 1 + max(self.data.count(end, 0, place) for end in (b"\n", b"\r"))
        return kind(f"{self.name}, line {line}: {message}")

    def at(self, place: int | None = None) -> _Place:
        """Put the file and line in front of any complaint from the model layer."""
        return _Place(self, place)

    def imply(self, size: int, what: str, place: int | None = None) -> None:
        """Account for `size` bytes that the file asks for in a few characters."""
        self._allowance -= size
        if self._allowance < 0:
            message = f"{what} would take more than the {MAX_IMPLIED:,} bytes that a file may imply"
            raise self.error(message, place, TooLargeError)


class _Place:
    """A class, as a generator takes three times as long to enter and leave."""

    def __init__(self, source: Source, place: int | None) -> None:
        self._source, self._place = source, place

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, InputError):
            kind = TooLargeError if isinstance(error, TooLargeError) else FormatError
            raise self._source.error(str(error), self._place, kind) from None
