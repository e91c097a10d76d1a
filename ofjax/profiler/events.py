"""Timed events, and their table."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Event:
    """Time under one name, in microseconds.

    The name is an op's, a `record_function`'s, or in brackets work of the engine's own.
    """

    name: str
    input_shapes: str = ""
    cpu_time_total: float = 0
    cuda_time_total: float = 0
    count: int = 1

    @property
    def cpu_time(self) -> float:
        """The mean time on the CPU."""
        return self.cpu_time_total / self.count

    @property
    def cuda_time(self) -> float:
        """The mean time on a GPU."""
        return self.cuda_time_total / self.count


class Events(list[Event]):
    """Events, which print as a table."""

    def key_averages(self, group_by_input_shape: bool = False) -> Events:
        """One event for each name, or each name and shapes, with the longest first."""
        totals: dict[tuple[str, str], Event] = {}
        for event in self:
            key = event.name, event.input_shapes if group_by_input_shape else ""
            total = totals.get(key) or Event(*key, count=0)
            totals[key] = replace(
                total,
                cpu_time_total=total.cpu_time_total + event.cpu_time_total,
                cuda_time_total=total.cuda_time_total + event.cuda_time_total,
                count=total.count + event.count,
            )
        return Events(sorted(totals.values(), key=lambda e: -e.cpu_time_total - e.cuda_time_total))

    def table(self, sort_by: str | None = None, row_limit: int = -1) -> str:
        """The events as text, perhaps in falling order of an attribute, and only the first few."""
        events = sorted(self, key=lambda e: getattr(e, sort_by), reverse=True) if sort_by else self
        events = events[:row_limit] if row_limit >= 0 else events
        columns = {
            "Name": [e.name for e in events],
            "CPU total, ms": [f"{e.cpu_time_total / 1000:.3f}" for e in events],
            "GPU total, ms": [
                f"{e.cuda_time_total / 1000:.3f}" * bool(e.cuda_time) for e in events
            ],
            "Calls": [str(e.count) for e in events],
            "Input shapes": [e.input_shapes for e in events],
        }
        shown = [[title, *cells] for title, cells in columns.items() if any(cells)]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in shown]
        return "\n".join("  ".join(row).rstrip() for row in zip(*padded))

    __str__ = table
