"""OneFlow's worker threads. They are hints: XLA schedules the work on its own threads."""

from contextlib import ContextDecorator


class Thread:
    """Names a worker thread."""


class thread(ContextDecorator):
    """A block, or a function, whose ops OneFlow would hand to that worker thread."""

    def __init__(self, worker_thread: Thread) -> None:
        if not isinstance(worker_thread, Thread):
            raise TypeError(f"expected a flow.asyncs.Thread, but got {worker_thread!r}")

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass
