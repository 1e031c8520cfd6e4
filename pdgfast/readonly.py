"""A dict that can be handed out many times, as nobody can change it."""

from __future__ import annotations

from typing import Any, NoReturn, TypeVar

V = TypeVar("V")


class ReadOnlyDict(dict[str, V]):
    """Unlike a `MappingProxyType`, it prints as a dict, pickles, and goes into JSON."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("this dict is read-only; change a copy")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)
