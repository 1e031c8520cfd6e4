"""What the text formats share: expected tokens, quoted strings and rows of numbers."""

from __future__ import annotations

import re

from pdgfast._core.scanner import Scanner
from pdgfast.arrays import Floats
from pdgfast.errors import InputError
from pdgfast.io.source import Source
from pdgfast.model.names import MAX_STATES

_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_ESCAPE = str.maketrans(_ESCAPES)
_UNESCAPE = {escape: character for character, escape in _ESCAPES.items()}
_ESCAPED = re.compile(r'\\[\\"nrt]')


def quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPE)}"'


def unquoted(token: str) -> str:
    """The text of a word, or of a string as the scanner gives it."""
    if not token.startswith('"'):
        return token
    return _ESCAPED.sub(lambda match: _UNESCAPE[match[0]], token[1:])


def row_texts(table: Floats, separator: str = " ") -> list[str]:
    """Each row along the last axis, in digits that read back to the same bits."""
    return [separator.join(map(repr, row)) for row in table.reshape(-1, table.shape[-1]).tolist()]


class Tokens:
    """A scanner that reports what it expected."""

    def __init__(self, source: Source, marks: str, spaces: str, comment: str) -> None:
        self.source = source
        self.scanner = Scanner(source.data, marks.encode(), spaces.encode(), comment.encode())
        self.take = self.scanner.take
        self.context = ""  # the part of the file being read, for messages
        self._marks = set(marks)

    def error(self, message: str) -> InputError:
        prefix = f"{self.context}: " if self.context else ""
        return self.source.error(prefix + message, self.scanner.start)

    def unexpected(self, token: str, wanted: str) -> InputError:
        if "\0" in token:
            return self.error("this is not UTF-8 text; save the file as UTF-8")
        found = f"found {unquoted(token)!r}" if token else "the file ends; is it cut short?"
        return self.error(f"expected {wanted}, but {found}")

    def expect(self, token: str, wanted: str = "") -> None:
        if (found := self.take()) != token:
            raise self.unexpected(found, wanted or repr(token))

    def accept(self, token: str) -> bool:
        """Take the next token only if it is this one."""
        if self.take() == token:
            return True
        self.scanner.seek(self.scanner.start)
        return False

    def name(self, wanted: str = "a name") -> str:
        token = self.take()
        if not token or token in self._marks:
            raise self.unexpected(token, wanted)
        return unquoted(token)

    def names(self) -> list[str]:
        """The names up to the next mark."""
        return list(map(unquoted, self.scanner.take_run(MAX_STATES + 1)))

    def count(self, wanted: str) -> int:
        token = self.take()
        if not (token.isascii() and token.isdigit() and len(token) < 19):
            raise self.unexpected(token, wanted)
        return int(token)
