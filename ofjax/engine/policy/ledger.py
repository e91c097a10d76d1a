"""Compiles what has paid for its compile.

Each program that could run a region has an account: the exact one, and padded ones at some bounds.
A run credits every account with the time that its program would have saved. One that reaches a
share of its compile time is compiled, beside the loop, and is used from a moment that is fixed
then. All these times are static estimates, so every run of a script chooses alike.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ofjax.engine.kernel import Kernel, digest_of_bytes
from ofjax.engine.lru import LruCache
from ofjax.engine.policy import bounds, cutting
from ofjax.engine.policy.accounts import COMPILE, LAUNCH, Account, Variant
from ofjax.engine.policy.bounds import Padding
from ofjax.engine.policy.padded_program import PaddedProgram
from ofjax.engine.policy.programs import ProgramCache, Stored
from ofjax.engine.policy.regions import Layout, Region, Site
from ofjax.engine.tracing.costs import Cost
from ofjax.engine.xla import runtime
from ofjax.engine.xla.program import Program

_DISPATCH = 35  # For each op, in the microseconds of `Cost`.

# The share of its compile time that a program must have saved: from one that would take no time
# at all, to one that is hardly faster. A large gain is worth a bet. A small one may be an error.
_SHARES_TO_PAY = 0.1, 1.5
# So is a quick return, as the job may soon end. A program that would take this long to repay its
# compile must save all of it first, and one that would take half as long, half.
_LONG_RETURN = 25e6
# Once one program has paid, another that serves more sizes is taken if it has paid this much.
_NEARLY = 0.6
# A step that repeats exactly is a training loop, and will go on. If fusing it whole costs at most
# so many times what its regions would, they are passed over, and it pays so many times sooner.
_DEARER_WHOLE, _HASTE = 2.2, 3
# One that takes this long is compiled at its first repeat, and waited for. Going on beside the
# compile would cost a warm start more than it gains a cold one.
_LONG_STEP = 0.7e6
# A queue that is quicker to compile is one region. One that is slower is never fused whole.
_WORTH_CUTTING, _MAX_COMPILE = 1.2e6, 30e6
# Nor is one with more turns of a region. It would save only launches, and XLA's time to compile a
# chain grows faster than its length.
_MAX_TURNS = 40
# An overlap must hide this many microseconds: twice what its cut and its thread cost.
_WORTH_OVERLAPPING = 1000
# Ops that run this many times as long as they take to record gain more from fusing with the rest.
_MAX_OVERLAPPED = 3


class Step(NamedTuple):
    """A site, and the program that runs it. Without one, its ops run one by one."""

    site: Site
    account: Account | None = None
    stored: Stored | None = None


_variants: LruCache[int, Variant] = LruCache(4096)
_programs = ProgramCache()
_clock = _compiler_is_free = 0.0


class Planner:
    """Decides how the ops of one queue run. `kernels` are those that its layout needs."""

    def __init__(self, layout: Layout, kernels: list[Kernel]) -> None:
        self._layout, self._kernels = layout, kernels
        self.whole = layout.site(0, len(kernels), kernels)
        # Whether regions only gather credit, as the whole queue is expected to be compiled.
        self._awaits_whole = False

    def steps(self) -> list[Step]:
        """The best way that has been paid for."""
        steps: list[Step] = []
        self._plan(self.whole, steps)
        return steps

    def exact(self, site: Site) -> Step:
        """One program for the site's exact sizes."""
        variant, kernels = self._variant(site)
        return self._use(site, variant.exact, kernels)

    def padded(self, site: Site) -> Step:
        """One program in which every size that can have padding has some."""
        kernels = self._kernels[site.start : site.stop]
        sizes = bounds.sizes_of(kernels)
        pattern = bounds.Pattern.of(bounds.classes_of(sizes), sizes > 1, bounds.rigid_of(kernels))
        padding = Padding(kernels, pattern, bounds.beyond)
        account = Account.of(site, kernels, site.region.key ^ padding.key, padding.cost, padding)
        return self._use(site, account, kernels)

    def compiled(self, site: Site) -> Step:
        """One program, now. If its sizes vary, it will serve as many as it can."""
        variant, kernels = self._variant(site)
        if (step := self._ready(site, variant, kernels, math.inf)) is None:
            usable = [a for a in variant.accounts(site, kernels) if a.credit > -math.inf]
            step = self._use(site, (usable or [variant.exact])[-1], kernels)
        return step

    def _variant(self, site: Site) -> tuple[Variant, list[Kernel]]:
        kernels = self._kernels[site.start : site.stop]
        before, variant = site.latest
        if kernels != before:
            key = site.region.key ^ digest_of_bytes(*[kernel.packed_key for kernel in kernels])
            earlier, variant = variant, _variants.get(key) or Variant(site, kernels, key)
            _variants.put(key, variant)
            if variant is not earlier and (len(kernels) == 1 or variant.uncompiled > LAUNCH):
                sizes = bounds.sizes_of(kernels)
                site.region.note(kernels, sizes, site.sizes)
                site.sizes = sizes
            site.latest = kernels, variant
        return variant, kernels

    def _ready(self, site: Site, variant: Variant, kernels: list[Kernel], by: float) -> Step | None:
        """The fastest program that is due, or else the first that will be `by` that time."""
        if (stored := _programs.get(variant.exact.key)) and stored.due <= _clock:
            return self._use(site, variant.exact, kernels)
        started = [(a, s) for a in variant.accounts(site, kernels) if (s := _programs.get(a.key))]
        if not (usable := [(max(s.due, _clock), a.run, a) for a, s in started if s.due <= by]):
            return None
        account = min(usable, key=lambda each: each[:2])[2]
        self._credit(site, variant, kernels, account.run)
        return self._use(site, account, kernels)

    def _plan(self, site: Site, steps: list[Step]) -> float:
        """Append the steps for a site, and return what it will cost once its parts have paid."""
        global _clock
        variant, kernels = self._variant(site)
        best = min(variant.uncompiled, variant.exact.run)
        variant.runs += 1
        if step := self._ready(site, variant, kernels, _clock):
            steps.append(step)
        elif parts := self._parts(site, variant, kernels):
            is_steady = site is self.whole and self._is_better_whole(variant, parts)
            if is_steady and variant.runs > 1:
                if variant.uncompiled > _LONG_STEP:
                    steps.append(self._use(site, variant.exact, kernels))
                    return best
                self._credit(site, variant, kernels, variant.uncompiled, is_steady=True)
            self._awaits_whole |= is_steady
            best = sum([self._plan(part, steps) for part in parts])
            if variant.exact.compile < _MAX_COMPILE and not (is_steady or _is_a_loop(parts)):
                self._credit(site, variant, kernels, best)
        elif self._needs_a_program(site, variant, kernels):
            steps.append(self.compiled(site))
        elif account := self._credit(site, variant, kernels, variant.without_program):
            steps.append(self._use(site, account, kernels))
        elif variant.hot:
            for start, stop in site.spans(cutting.around(variant.hot, len(kernels))):
                part = self._layout.site(start, stop, self._kernels)
                if start - site.start in variant.hot:
                    self._plan(part, steps)
                else:
                    _clock += sum([k.cost.numpy + _DISPATCH for k in self._kernels[start:stop]])
                    steps.append(Step(part))
        else:
            _clock += variant.uncompiled + _DISPATCH * len(kernels)
            steps.append(Step(site))
        return best

    def _parts(self, site: Site, variant: Variant, kernels: list[Kernel]) -> list[Site]:
        if site.cuts is None:
            is_long = site is self.whole and variant.exact.compile > _WORTH_CUTTING
            site.cuts = cutting.cuts(kernels) if is_long else [0, len(kernels)]
        cuts = site.cuts if len(site.cuts) > 2 else site.region.cuts
        if len(cuts) == 2 and variant.slow:
            cuts = cutting.around(variant.slow, len(kernels))
        spans = site.spans(cuts) if len(cuts) > 2 else []
        return [self._layout.site(*span, self._kernels) for span in spans]

    def _is_better_whole(self, variant: Variant, parts: list[Site]) -> bool:
        """Whether a queue repeats exactly, or still may, and regions save little compiling."""
        if self.whole.region.pattern is not None or variant.exact.compile >= _MAX_COMPILE:
            return False
        if variant.exact.credit == -math.inf:  # Its program has failed.
            return False
        distinct = {self._variant(part)[0] for part in parts}
        if sum([each.runs for each in distinct]) > 2 * variant.runs * len(parts) - len(parts) / 2:
            return False  # Its regions run more often in other queues.
        unpaid = [each.exact for each in distinct if not _programs.get(each.exact.key)]
        is_cheap = variant.exact.compile < _DEARER_WHOLE * sum([each.compile for each in unpaid])
        return is_cheap and not variant.slow and variant.exact.run < 0.9 * variant.uncompiled

    def _needs_a_program(self, site: Site, variant: Variant, kernels: list[Kernel]) -> bool:
        """On an accelerator, whether to compile it now, and not those of its ops that are new."""
        if runtime.is_host(kernels[0].place):
            return False
        missing = {}
        for position in range(site.start, site.stop):
            op = self._layout.site(position, position + 1, self._kernels)
            alone, kernel = self._variant(op)
            if not any(_programs.get(account.key) for account in alone.accounts(op, kernel)):
                missing[alone.exact.key] = alone.exact.compile
        is_started = any(_programs.get(account.key) for account in variant.accounts(site, kernels))
        return bool(missing) and (is_started or sum(missing.values()) >= variant.exact.compile / 2)

    def _credit(
        self,
        site: Site,
        variant: Variant,
        kernels: list[Kernel],
        cost: float,
        is_steady: bool = False,
    ) -> Account | None:
        """Credit a run at this cost, and start any compile that has paid.

        Returns an account whose program pays in this one run, and so is worth waiting for.
        """
        accounts = variant.accounts(site, kernels)
        cost = min([cost, *[account.run for account in accounts if _programs.get(account.key)]])
        gaining = [account for account in accounts if account.run < cost]
        least, most = _SHARES_TO_PAY
        for account in gaining:
            share = least + (most - least) * (account.run / cost) ** 6
            account.add(cost - account.run, share / _HASTE if is_steady else share, _clock)
        if not any(a.credit >= a.compile and (is_steady or _repays_soon(a)) for a in gaining):
            return None
        best = [a for a in gaining if a.credit >= _NEARLY * a.compile][-1]
        pays_at_once = cost - best.run > best.compile
        if self._awaits_whole and not pays_at_once:
            return None
        _start(site.region, best, kernels)
        for account in accounts:  # The others were credited with what this one now saves.
            account.reset()
        return best if pays_at_once else None

    def _use(self, site: Site, account: Account, kernels: list[Kernel]) -> Step:
        global _clock
        stored = _programs.get(account.key) or _start(site.region, account, kernels)
        _clock = max(_clock, stored.due)  # The loop waits for it.
        _programs.note_use(stored)
        _clock += account.run + _DISPATCH * len(kernels)
        return Step(site, account, stored)


def _repays_soon(account: Account) -> bool:
    """Whether a program has saved enough, for the pace at which it saves."""
    time_to_repay = (_clock - account.since) * account.compile / account.saved
    return account.saved >= account.compile * min(time_to_repay / _LONG_RETURN, 1)


def _is_a_loop(parts: list[Site]) -> bool:
    """Whether a planned queue repeats a region so often that fusing it would unroll a long loop."""
    if len(parts) <= _MAX_TURNS:
        return False
    return max(Counter([part.latest[1] for part in parts]).values()) > _MAX_TURNS


def _time_to_go_on(compile: float) -> float:
    """For how long the loop runs beside a compile, before it waits for the rest.

    Steps beside a compile take up to twice their estimate, so half its time leaves little to wait
    for. A long compile gets more, as even a little of it would be a stall.
    """
    return max(0.5 * compile, 0.75 * compile - 2e6)


def _start(region: Region, account: Account, kernels: Sequence[Kernel]) -> Stored:
    global _compiler_is_free
    arguments = region.trace(kernels), region.dead, region.replaced
    program: Program | Exception
    try:
        program = (
            PaddedProgram(*arguments, account.padding) if account.padding else Program(*arguments)
        )
    except Exception as error:
        program = error
    _compiler_is_free = max(_compiler_is_free, _clock) + _time_to_go_on(account.compile)
    account.was_started = True
    stored = Stored(program, account.compile, _compiler_is_free)
    _programs.put(account.key, stored, _clock)
    return stored


def abandon(account: Account) -> None:
    """Give up a program that has failed."""
    _programs.discard(account.key)
    account.credit = -math.inf


def pays_at_once(cost: Cost) -> bool:
    """Whether a single run in NumPy would lose more than a compile takes."""
    return cost.numpy - cost.xla > COMPILE + cost.compile


def pays_to_overlap(kernels: Sequence[Kernel]) -> bool:
    """Whether these ops should run alone, while Python records as many again."""
    recording, running = _DISPATCH * len(kernels), sum([kernel.cost.xla for kernel in kernels])
    return min(recording, running) > _WORTH_OVERLAPPING and running < _MAX_OVERLAPPED * recording
