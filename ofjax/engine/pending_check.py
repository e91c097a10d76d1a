"""Checks whose outcome is known only once a queue has run."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ofjax.engine.value import Value


@dataclass
class PendingCheck:
    """All the checks on one queue's data, and the slots that depend on them.

    Attributes:
        fault: Two int64s: the number of the first check that failed, or -1, and the bad element.
        complaints: For each check, what makes its exception from the bad element.
        clear: Whether there is no fault, once a guard has asked.
        suspect: The slots that depend on checked data.
        restored: Those among them that fall back to an earlier value if a check fails.
        spoiled: Once the queue has run, the values of the other suspect slots.
        starts: For each check, the first slot that depends on it.
    """

    fault: Value
    complaints: list[Callable[[int], Exception]]
    clear: Value | None = None
    suspect: set[int] = field(default_factory=set)
    restored: set[int] = field(default_factory=set)
    spoiled: Sequence[weakref.ref[Value]] = ()
    starts: list[int] = field(default_factory=list)
    _error: Exception | None = None
    _is_resolved: bool = False

    def resolve(self) -> None:
        """Wait for the outcome. On a fault, fail the suspect values from the bad op on."""
        if self._is_resolved:
            return
        self._is_resolved = True
        number, culprit = self.fault.to_numpy().tolist()
        if number >= 0:
            self._error = self.complaints[number](culprit)
            for reference in self.spoiled:
                if (value := reference()) is not None and value.slot >= self.starts[number]:
                    value.data = self._error

    def settle(self) -> None:
        """Wait for the outcome, and raise the error of a failed check."""
        self.resolve()
        if self._error is not None:
            raise self._error
