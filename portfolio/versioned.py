"""A dict that can say what has changed in it, so that a sum over it need not be done again."""

from collections.abc import Mapping
from typing import Any, NoReturn, TypeVar

_V = TypeVar("_V")
_Change = tuple[object, str, Any, "_Change | None"]
"""The version before it, the key, its old value, and the change before."""

_LEAST_CHANGES_KEPT = 64


class Versioned(dict[str, _V]):
    """A copy shares its past with the original. It remembers at least as many changes as it has entries."""

    __slots__ = ("_count", "_last", "_older", "sums", "version")

    def __init__(self, items: Mapping[str, _V]) -> None:
        dict.__init__(self, items)
        self.version = object()
        self.sums: dict[str, Any] = {}
        """For callers: what they have worked out, each with the version that it is of."""
        self._last: _Change | None = None
        self._older: _Change | None = None
        """The changes before those, so that forgetting never takes the latest ones."""
        self._count = 0

    def __setitem__(self, key: str, value: _V) -> None:
        self._note(key)
        dict.__setitem__(self, key, value)

    def __delitem__(self, key: str) -> None:
        self._note(key)
        dict.__delitem__(self, key)

    def pop(self, key: str, *default: Any) -> Any:
        self._note(key)
        return dict.pop(self, key, *default)

    def copy(self) -> "Versioned[_V]":
        twin = Versioned(self)
        twin.version, twin.sums, twin._last, twin._count = self.version, self.sums.copy(), self._last, self._count
        twin._older = self._older
        return twin

    def changes_since(self, version: object) -> dict[str, _V | None] | None:
        """What each changed key held at `version`. None if that is too long ago, or is no past version of this."""
        old: dict[str, _V | None] = {}
        at = self.version
        for change in self._last, self._older:
            while change is not None and at is not version:
                at, key, old[key], change = change
        return old if at is version else None

    def _note(self, key: str) -> None:
        self._count += 1
        if self._count > _LEAST_CHANGES_KEPT + len(self):
            self._older, self._last, self._count = self._last, None, 1
        self._last = self.version, key, self.get(key), self._last
        self.version = object()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("this would change a Versioned unseen; set or delete each key")

    update = setdefault = popitem = clear = __ior__ = _refuse

    def __reduce__(self) -> tuple[object, ...]:
        return Versioned, (dict(self),)


def versioned_copy(items: dict[str, _V]) -> Versioned[_V]:
    return items.copy() if type(items) is Versioned else Versioned(items)
