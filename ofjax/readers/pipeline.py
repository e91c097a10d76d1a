"""Batches of samples, and the stages that decode them on a pool of threads.

A stage is a pure function of one sample, and stages with equal arguments are equal. So whatever
was computed for one batch can be started for the next, and is found when that one asks for it.
"""

from __future__ import annotations

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from ofjax.engine.host.parallel import split
from ofjax.engine.xla import thread_pool

_PARTS_PER_THREAD = 4


class Stage(NamedTuple):
    """`function(parent's result, *arguments)`. Without a parent, that is the sample's own data.

    Attributes:
        is_kept: Whether several stages read its result, which is therefore computed only once.
        takes_place: Whether the function also gets the batch's number and the sample's, last.
    """

    parent: Stage | None
    function: Callable[..., Any]
    arguments: tuple = ()
    is_kept: bool = False
    takes_place: bool = False


class Sample:
    """What a reader has read, and its `origin`, such as a file and a record, for errors."""

    def __init__(self, data: Any, origin: str) -> None:
        self._data, self.origin = data, origin
        self._kept: dict[Stage, Any] = {}
        self._lock = threading.RLock()

    def result(self, stage: Stage | None, place: tuple[int, int]) -> Any:
        if stage is None:
            return self._data
        with self._lock:
            if stage.is_kept and stage in self._kept:
                return self._kept[stage]
            arguments = (*stage.arguments, place) if stage.takes_place else stage.arguments
            result = stage.function(self.result(stage.parent, place), *arguments)
            if stage.is_kept:
                self._kept[stage] = result
            return result


class Output(NamedTuple):
    """A stage's results as the rows of one array, each of this shape and dtype."""

    stage: Stage | None
    shape: tuple[int, ...]
    dtype: np.dtype


class Batch:
    """A reader's batch `number`. `rows` are the positions in it of this rank's samples."""

    def __init__(self, samples: Callable[[], Sequence[Sample]], number: int, rows: range) -> None:
        self._samples, self._number, self._rows = samples, number, rows
        self._started: dict[Output, Callable[[], np.ndarray]] = {}

    def start(self, output: Output) -> None:
        """Have the threads compute an output."""
        if output in self._started:
            return
        array = np.empty((len(self._rows), *output.shape), output.dtype)

        def store(index: int, result: Any) -> None:
            if np.shape(result) != output.shape:
                raise ValueError(f"its shape is {np.shape(result)}, and not {output.shape}")
            array[index] = result

        self._started[output] = functools.partial(
            _once_done, self._each(output.stage, store), array
        )

    def array(self, output: Output) -> np.ndarray:
        self.start(output)
        return self._started.pop(output)()

    def results(self, stage: Stage | None) -> list[Any]:
        """A stage's result for each sample."""
        results = [None] * len(self._rows)
        return _once_done(self._each(stage, results.__setitem__), results)

    def _each(self, stage: Stage | None, store: Callable[[int, Any], None]) -> list[Future]:
        read, number, rows = self._samples, self._number, self._rows

        def compute(part: slice) -> None:
            for index, sample in enumerate(read()[part], part.start):
                try:
                    store(index, sample.result(stage, (number, rows[index])))
                except ValueError as error:
                    raise ValueError(f"{sample.origin}: {error}") from None

        count = min(_PARTS_PER_THREAD * thread_pool.size(), len(rows))
        return [_decoders(os.getpid()).submit(compute, part) for part in split(len(rows), count)]


def _once_done(futures: Sequence[Future], result: Any) -> Any:
    for future in futures:
        future.result()
    return result


@functools.cache
def _decoders(process: int) -> ThreadPoolExecutor:
    """A fork has lost its parent's threads, and gets a pool of its own."""
    return ThreadPoolExecutor(thread_pool.size(), "ofjax-decode")


class Source:
    """A reader's batches from the number `taken` on. A thread of its own reads them, in order."""

    def __init__(self, batches: Iterator[Sequence[Sample]], rows: range, taken: int) -> None:
        self.taken, self.process, self._rows = taken, os.getpid(), rows
        self._read = _repeating_errors(batches)
        self._thread = ThreadPoolExecutor(1, "ofjax-read")
        self._ahead: deque[Batch] = deque()
        self._lock = threading.RLock()

    def peek(self, count: int) -> list[Batch]:
        """The next batches, which stay for whoever takes them."""
        with self._lock:
            while len(self._ahead) < count:
                number = self.taken + len(self._ahead)
                self._ahead.append(
                    Batch(self._thread.submit(self._read).result, number, self._rows)
                )
            return list(self._ahead)[:count]

    def take(self) -> Batch:
        with self._lock:
            self.peek(1)
            self.taken += 1
            return self._ahead.popleft()


def _repeating_errors(batches: Iterator[Sequence[Sample]]) -> Callable[[], Sequence[Sample]]:
    """`next`, but a generator that has failed goes on failing, and does not just end."""
    errors: list[Exception] = []

    def read() -> Sequence[Sample]:
        if errors:
            raise errors[0]
        try:
            return next(batches)
        except Exception as error:
            errors.append(error)
            raise

    return read
