"""Runs a queue: each region as the program that the policy gives it, or else op by op."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import jax
import numpy as np

from ofjax.engine.diagnostics import spans
from ofjax.engine.diagnostics.counters import counters
from ofjax.engine.host import parallel
from ofjax.engine.host.ownership import is_exclusive
from ofjax.engine.kernel import Kernel
from ofjax.engine.lru import LruCache
from ofjax.engine.place import Location
from ofjax.engine.policy import bounds, ledger
from ofjax.engine.policy.ledger import Planner, Step
from ofjax.engine.policy.regions import Layout, Site
from ofjax.engine.trace import Entry, Trace
from ofjax.engine.value import compact
from ofjax.engine.xla import background, compiler, heap, runtime
from ofjax.engine.xla.program import MemoryUsage, Program

Executor = Literal["numpy", "op_by_op", "fused", "padded"]
# "compiled" is one program at once, padded if the sizes vary: the way of a Graph.
Way = Executor | Literal["compiled"]

# A queue is cut when it holds this many ops.
MAX_OPS = 8192
# A launch copies each NumPy input, so one of more bytes that later ops read too is moved once.
_WORTH_MOVING = 2**19

_layouts: LruCache[tuple, Layout] = LruCache(2**16, lambda layout: len(layout.calls) + 16)
_programs_of_one_op: LruCache[int, Program] = LruCache(512)


@dataclass
class SealedQueue:
    """A queue that has been cut. Running it leaves an array or an exception in each output slot.

    Attributes:
        entries: All the calls that were recorded, needed or not.
        slots: Input arrays and scalars, and results as they are computed.
        outputs: The result slots that someone still refers to.
        kept: The input slots that someone still refers to. The others are `dead`.
        replaced: For an output that was written over an input, that input.
        signature: The kernels' structures and their wiring.
        is_doubtful: Whether an input has failed, or some entries have run and were interrupted.
        steps: How its regions ran.
        launched: The slots that programs were given.
        finish: While a program is in the background, what waits for that and runs the rest.
    """

    entries: Sequence[Entry]
    slots: list[Any]
    outputs: tuple[int, ...]
    kept: Sequence[int]
    dead: tuple[int, ...]
    replaced: dict[int, int]
    signature: tuple[int, ...]
    place: Location
    is_doubtful: bool = False
    steps: list[Step] = field(default_factory=list)
    launched: list[int] = field(default_factory=list)
    finish: Callable[[], None] | None = None

    def key(self) -> tuple:
        """Equal for queues that differ only in their sizes."""
        return self.signature, self.outputs, self.dead, tuple(self.replaced.items())

    def layout(self) -> Layout:
        """That of the calls which the outputs still need."""
        if self.is_doubtful:
            done = {slot for slot, item in enumerate(self.slots) if item is not None}
            needed = Trace.pruned(self.entries, self.outputs, known=done)
            return Layout(self.entries, needed, self.kept, self.replaced)
        if (layout := _layouts.get(key := self.key())) is None:
            needed = Trace.pruned(self.entries, self.outputs)
            _layouts.put(key, layout := Layout(self.entries, needed, self.kept, self.replaced))
        return layout

    @property
    def memory(self) -> MemoryUsage | None:
        """What it needed, if it ran as one program."""
        stored = self.steps[0].stored if len(self.steps) == 1 else None
        return stored.program.memory if stored else None  # type: ignore[union-attr]


def run(work: SealedQueue, way: Way | None, in_background: bool = False) -> None:
    """Run a sealed queue in the given way, or the best. If interrupted, it may be run again.

    `in_background` lets it return while its longest program runs. Another call then finishes it.
    """
    if work.finish is not None:
        work.finish()
    elif (layout := work.layout()).calls:
        _Run(work, layout, way if runtime.is_usable() else "numpy").all(in_background)


class _Run:
    def __init__(self, work: SealedQueue, layout: Layout, way: Way | None) -> None:
        self._work, self._layout, self._way = work, layout, way
        entries = work.entries
        self._kernels = [entries[position].kernel for position in layout.positions]
        self._planner = Planner(layout, self._kernels)
        self._has_failed = work.is_doubtful
        # The ids of the buffers that were updated in place, of which a fallback still has a view.
        self._updated: set[int] = set()

    def all(self, in_background: bool) -> None:
        work, began = self._work, time.monotonic()
        steps = self._steps()
        if new := [
            step.stored.program for step in steps if step.stored and not step.stored.has_run
        ]:
            compiler.wait_for([each.compiled for each in new if isinstance(each, Program)], began)
        work.is_doubtful, work.steps = True, []
        longest = max(steps, key=_time_as_a_program) if in_background else None
        for position, step in enumerate(steps):
            if step is longest and self._start(step, steps[position + 1 :]):
                return
            self._run(step, self._launch)

    def _run(self, step: Step, launch: Callable[[Step], None]) -> None:
        if step.stored is None or not self._as_one_program(step, launch):
            step = Step(step.site)
            with parallel.in_place_of_blas():
                self._op_by_op(step.site)
        self._work.steps.append(step)

    def _start(self, step: Step, later: list[Step]) -> bool:
        """Leave a step running in the background, if its program is known to work."""
        if self._has_failed or not (step.stored and step.stored.has_run):
            return False
        slots = self._work.slots
        try:
            for slot in step.site.inputs:
                if type(slots[slot]) is np.ndarray and slot in self._work.kept:
                    slots[slot] = background.moved(slots[slot], self._work.place)
            program, own = self._program_and_slots(step)
            results = program.launch_in_background(own)
        except Exception:  # Nothing is donated yet, and the usual way knows how to recover.
            return False
        counters.background_launches += 1

        def collect(step: Step) -> None:
            program.store(own, results.result())
            self._collect(step, own)

        def finish() -> None:
            results.exception()  # If this wait is interrupted, the next run takes it up.
            self._work.finish = None
            self._run(step, collect)
            for each in later:
                self._run(each, self._launch)

        self._work.finish = finish
        return True

    def _steps(self) -> list[Step]:
        planner, whole = self._planner, self._planner.whole
        if self._work.is_doubtful or self._way in ("numpy", "op_by_op"):
            return [Step(whole)]
        if self._way is None:
            return planner.steps()
        if self._way == "compiled":
            return [planner.compiled(whole)]
        return [planner.exact(whole) if self._way == "fused" else planner.padded(whole)]

    def _as_one_program(self, step: Step, launch: Callable[[Step], None]) -> bool:
        slots, count = self._work.slots, step.site.stop - step.site.start
        if self._has_failed and any(isinstance(slots[s], Exception) for s in step.site.inputs):
            return False
        try:
            launch(step)
        except Exception as error:
            # Op by op, a failure reaches only the values that depend on it.
            message = f"a queue failed as one program, and runs op by op instead: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
            return False
        counters.fused_ops += count
        if count < len(self._kernels):
            counters.region_launches += 1
            for slot in step.site.frees:
                slots[slot] = None
        return True

    def _launch(self, step: Step) -> None:
        program, own = self._program_and_slots(step)
        program.launch(own)
        self._collect(step, own)

    def _program_and_slots(self, step: Step) -> tuple[Program, list[Any]]:
        """A step's program, and its inputs in the slots by which that knows them."""
        (site, account, stored), slots = step, self._work.slots
        assert account is not None and stored is not None
        program, region = stored.program, site.region
        if not stored.has_run:
            error = program if isinstance(program, Exception) else program.compiled.exception()
            if error is not None:
                ledger.abandon(account)
                raise error
        assert isinstance(program, Program)
        for slot in site.shared:
            if type(data := slots[slot]) is np.ndarray and data.nbytes > _WORTH_MOVING:
                slots[slot] = jax.device_put(data, runtime.jax_device(self._work.place))
        own = list(map(slots.__getitem__, site.inputs))
        own += [None] * (region.slot_count - len(own))
        if account.padding is not None:
            sizes = bounds.sizes_of(self._kernels[site.start : site.stop])
            own += sizes[account.padding.sources].tolist()
            counters.padded_launches += 1
        return program, own

    def _collect(self, step: Step, own: list[Any]) -> None:
        (site, _, stored), slots = step, self._work.slots
        assert stored is not None
        for slot, position in zip(site.outputs, site.region.outputs):
            slots[slot] = own[position]
        counters.cache_hits += stored.has_run
        stored.has_run = True
        self._work.launched += site.inputs

    def _op_by_op(self, site: Site) -> None:
        heap.keep_freed_memory()
        slots, layout = self._work.slots, self._layout
        has_numpy = runtime.is_host(self._work.place) and self._way != "op_by_op"
        for position in range(site.start, site.stop):
            kernel, (sources, targets) = self._kernels[position], layout.calls[position]
            try:
                for source in sources if self._has_failed else ():
                    if isinstance(slots[source], Exception):
                        raise slots[source].with_traceback(None)
                if not has_numpy or (function := kernel.numpy_function).missing:
                    self._in_xla(position)
                elif function.updates and self._owns(position, function.updates):
                    self._in_place(position)
                else:
                    arguments = [slots[source] for source in sources]
                    slots[targets.start : targets.stop] = _run_on_numpy(kernel, arguments)
                    del arguments
            except Exception as error:
                slots[targets.start : targets.stop] = [error] * len(targets)
                self._has_failed = True
            for slot in layout.frees[position]:
                slots[slot] = None

    def _owns(self, position: int, operands: list[int]) -> bool:
        """Whether nothing will read these operands of an op after it."""
        slots, layout = self._work.slots, self._layout
        sources = layout.calls[position][0]
        return all(
            layout.last_use[slot] == position
            and sources.count(slot) == 1
            and is_exclusive(slots, slot, self._updated)
            for slot in [sources[operand] for operand in operands]
        )

    def _in_place(self, position: int) -> None:
        slots, kernel = self._work.slots, self._kernels[position]
        sources, targets = self._layout.calls[position]
        arguments = [slots[source] for source in sources]
        for slot in self._layout.fallbacks & {sources[i] for i in kernel.numpy_function.updates}:
            slots[slot] = slots[slot].view()
            self._updated.add(id(slots[slot].base))
        # If it were run again after a second Ctrl-C, it might add twice.
        interrupted = RuntimeError(f"{kernel.name} was interrupted")
        slots[targets.start : targets.stop] = [interrupted] * len(targets)
        slots[targets.start : targets.stop] = _run_on_numpy(kernel, arguments, in_place=True)

    def _in_xla(self, position: int) -> None:
        _require_xla(self._kernels[position])
        planner, site = self._planner, self._layout.site(position, position + 1, self._kernels)
        step = planner.compiled(site) if self._way in (None, "compiled") else planner.exact(site)
        if step.stored and isinstance(program := step.stored.program, Program):
            compiler.wait_for([program.compiled])
        self._launch(step)
        counters.op_by_op_ops += 1


def _time_as_a_program(step: Step) -> float:
    return step.account.run if step.account else 0


def run_alone(kernel: Kernel, arguments: list[Any]) -> list[Any]:
    """Run one call now, in a way that depends on nothing that came before it."""
    has_numpy = runtime.is_host(kernel.place) and not kernel.numpy_function.missing
    if has_numpy and not (runtime.is_usable() and ledger.pays_at_once(kernel.cost)):
        with parallel.in_place_of_blas():
            return list(map(compact, _run_on_numpy(kernel, arguments)))
    _require_xla(kernel)
    if (program := _programs_of_one_op.get(kernel.key)) is None:
        program = Program(Trace.of(kernel, range(len(kernel.outputs))), (), {})
        _programs_of_one_op.put(kernel.key, program)
    slots = arguments + [None] * len(kernel.outputs)
    program.launch(slots)
    counters.op_by_op_ops += 1
    return slots[len(arguments) :]


def _run_on_numpy(kernel: Kernel, arguments: list[Any], in_place: bool = False) -> list[Any]:
    counters.numpy_ops += 1
    function = kernel.numpy_function.in_place if in_place else kernel.run_on_numpy
    if spans.is_profiling:
        with spans.span(kernel.label):
            return function(*map(np.asarray, arguments))
    return function(*map(np.asarray, arguments))


def _require_xla(kernel: Kernel) -> None:
    if not runtime.is_usable():
        raise RuntimeError(
            f"{kernel.name} needs XLA, which cannot run in this forked process. "
            "Start the process with multiprocessing's 'spawn' method."
        )
