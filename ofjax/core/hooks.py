"""Registration of hooks, on tensors and modules alike."""

import itertools
from typing import Any

_keys = itertools.count()


class RemovableHandle:
    """Adds a hook to a collection. `remove()`, or leaving a `with` block, takes it out again."""

    def __init__(self, hooks: dict[int, Any], hook: Any, prepend: bool = False) -> None:
        if not callable(hook):
            raise TypeError(f"a hook must be callable, but got {hook!r}")
        # A copied or unpickled collection may hold keys from elsewhere.
        self._hooks, self._key = hooks, next(key for key in _keys if key not in hooks)
        later = list(hooks) if prepend else []
        hooks[self._key] = hook
        for key in later:
            hooks[key] = hooks.pop(key)

    @property
    def id(self) -> int:
        """The hook's key in its collection."""
        return self._key

    def remove(self) -> None:
        """Unregister the hook."""
        self._hooks.pop(self._key, None)

    def __enter__(self) -> "RemovableHandle":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
