"""Python's `multiprocessing`, and `spawn`. A tensor that is sent to another process is copied."""

import multiprocessing
import signal
import traceback
from collections.abc import Callable
from multiprocessing import *  # noqa: F403
from multiprocessing import connection as connection
from typing import Any

_STRATEGIES = frozenset({"file_descriptor", "file_system"})
_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """The names that `set_sharing_strategy` takes."""
    return set(_STRATEGIES)


def get_sharing_strategy() -> str:
    """The name that was set last."""
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """A hint without effect: tensors travel through the pipe, and hold no file open."""
    global _strategy
    if new_strategy not in _STRATEGIES:
        raise ValueError(f"a strategy is one of {sorted(_STRATEGIES)}, not {new_strategy!r}")
    _strategy = new_strategy


class ProcessException(Exception):
    """The process number `error_index`, whose id was `pid`, has failed."""

    def __init__(self, msg: str, error_index: int, pid: int) -> None:
        super().__init__(msg, error_index, pid)
        self.msg, self.error_index, self.pid = msg, error_index, pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """Its function raised. The message has the traceback."""


class ProcessExitedException(ProcessException):
    """It ended with a status other than 0, or by a signal."""

    exit_code: int
    signal_name: str | None


def _run(function: Callable[..., Any], index: int, args: tuple, report: Any) -> None:
    try:
        function(index, *args)
    except Exception:
        report.send(traceback.format_exc()[-8000:])  # More might not fit in a pipe that waits.
        raise SystemExit(1) from None


class ProcessContext:
    """The processes of one `spawn`."""

    def __init__(self, processes: list[Any], pipes: list[tuple[Any, Any]]) -> None:
        # Both ends are kept, so that only a report makes a pipe readable, and not its closing.
        self.processes, self._pipes = processes, pipes

    def pids(self) -> list[int]:
        """Their ids."""
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None) -> bool:
        """Wait for one to end, and say whether all have. If one has failed, end the others."""
        if not any(process.exitcode for process in self.processes):
            running = {p.sentinel: p for p in self.processes if p.exitcode is None}
            for sentinel in connection.wait(running, timeout) if running else ():
                running[sentinel].join()
        for index, process in enumerate(self.processes):
            if process.exitcode:
                for other in self.processes:
                    other.terminate()
                for other in self.processes:
                    other.join(10)
                    other.kill()
                raise self._failure(index)
        return all(process.exitcode == 0 for process in self.processes)

    def _failure(self, index: int) -> ProcessException:
        process, (report, _) = self.processes[index], self._pipes[index]
        if report.poll():
            message = f"process {index} raised:\n{report.recv()}"
            return ProcessRaisedException(message, index, process.pid)
        name = signal.Signals(-process.exitcode).name if process.exitcode < 0 else None
        cause = f"signal {name}" if name else f"exit code {process.exitcode}"
        error = ProcessExitedException(f"process {index} ended with {cause}", index, process.pid)
        error.exit_code, error.signal_name = process.exitcode, name
        return error


SpawnContext = ProcessContext


def spawn(
    fn: Callable[..., Any],
    args: tuple = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call `fn(index, *args)` in each of `nprocs` processes, and wait for them if `join`.

    They are not the ranks of a job: `oneflow.distributed.launch` starts those.
    """
    method: Any = multiprocessing.get_context(start_method)
    pipes = [method.Pipe(duplex=False) for _ in range(nprocs)]
    processes = [
        method.Process(target=_run, args=(fn, index, args, writer), daemon=daemon)
        for index, (_, writer) in enumerate(pipes)
    ]
    for process in processes:
        process.start()
    context = ProcessContext(processes, pipes)
    while join and not context.join():
        pass
    return None if join else context


start_processes = spawn
