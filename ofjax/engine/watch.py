"""Ends a job: when every rank has left, when one raises, or when one waits for one that has left.

A rank that ends publishes how. A thread in each rank reads these endings, as the main thread may be
blocked inside XLA. Ranks stay until the job is over, since JAX takes an early exit for a crash.
"""

import atexit
import contextlib
import json
import os
import sys
import threading
import time
import traceback
from collections import Counter
from types import TracebackType
from typing import Any

import jax

from ofjax.engine.coordinator import Coordinator

STOPPED = 75  # The exit status of a rank that ends because another has failed.

_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_TO_EXIT = 5


class Watch:
    """Watches over one rank from now until its process exits."""

    def __init__(self, coordinator: Coordinator, rank: int, world_size: int) -> None:
        self._coordinator, self._rank, self._world_size = coordinator, rank, world_size
        self._process = os.getpid()
        self._launches: Counter[str] = Counter()
        self._running: tuple[tuple[int, ...], str, int] | None = None
        self._has_ended = False
        self._is_over = threading.Event()
        self._show_exception, sys.excepthook = sys.excepthook, self._on_exception
        atexit.register(self._on_exit)
        threading.Thread(target=self._watch, name="ofjax job watch", daemon=True).start()

    def begin_launch(self, ranks: tuple[int, ...]) -> str:
        """Note that we wait for these ranks, and return a name that they give the launch too."""
        group = str(ranks)
        self._launches[group] += 1
        self._running = ranks, group, self._launches[group]
        return f"{group} {self._launches[group]}"

    def end_launch(self) -> None:
        """Note that we wait no longer."""
        self._running = None

    def _on_exception(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        self._show_exception(kind, error, trace)
        if os.getpid() == self._process:
            summary = traceback.format_exception_only(error)[0].splitlines()[0]
            self._end(f"rank {self._rank} raised {summary[:500]}")

    def _on_exit(self) -> None:
        if os.getpid() == self._process:
            self._end(failure=None)
            self._is_over.wait()

    def _end(self, failure: str | None) -> None:
        if not self._has_ended:
            self._has_ended = True
            self._publish(failure)

    def _publish(self, failure: str | None) -> None:
        ending = json.dumps({"failure": failure, "launches": self._launches})
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # The job is over already.
            self._coordinator.publish("ended", ending)

    def _watch(self) -> None:
        failures = {0: "rank 0 has vanished"}
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            failures = self._wait_for_the_end()
        if failures and self._rank not in failures:
            _say(f"rank {self._rank} stops, because {failures[min(failures)]}")
        _flush()
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            self._coordinator.disconnect()
        self._is_over.set()
        if failures:
            if self._has_ended:  # It exits with its own status, unless a thread holds it up.
                time.sleep(_SECONDS_TO_EXIT)
            _flush()
            os._exit(1 if self._rank in failures else STOPPED)

    def _wait_for_the_end(self) -> dict[int, str]:
        """Return the failures by rank, or none if all ranks have left."""
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            published = self._coordinator.read("ended")
            endings = {rank: json.loads(text) for rank, text in published.items()}
            failures = {rank: end["failure"] for rank, end in endings.items() if end["failure"]}
            if failures or len(endings) == self._world_size:
                return failures
            if (absent := self._awaited_in_vain(endings)) is not None:
                failure = f"rank {absent} has exited, but rank {self._rank} waits for it"
                _say(f"{failure} in a collective, at\n{_main_stack()}")
                self._publish(failure)

    def _awaited_in_vain(self, endings: dict[int, Any]) -> int | None:
        """A rank that has left without taking part in the launch that is running here."""
        if running := self._running:
            ranks, group, number = running
            for rank in ranks:
                if rank in endings and endings[rank]["launches"].get(group, 0) < number:
                    return rank
        return None


def _main_stack() -> str:
    frame = sys._current_frames()[threading.main_thread().ident or 0]
    return "".join(traceback.format_stack(frame)).rstrip()


def _say(message: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"ofjax: {message}\n".encode())  # One write, as ranks may share the stream.


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
