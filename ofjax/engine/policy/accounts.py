"""The programs that could run a region, and what each would cost to run and to compile."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ofjax.engine.kernel import Kernel
from ofjax.engine.policy import bounds
from ofjax.engine.policy.bounds import Padding
from ofjax.engine.policy.regions import Site
from ofjax.engine.tracing.costs import SHARE_OF_A_REPEAT, Cost
from ofjax.engine.xla import runtime

# Static costs, in the microseconds of `Cost`.
LAUNCH, _ARGUMENT = 80, 5
COMPILE = 40_000
# The least that each output of a program adds to its compile. Equal updates share their code only
# in an op alone, as otherwise each is fused with what made its gradient.
_COMPILE_OF_AN_OUTPUT = 12_000
_BYTE_BETWEEN_PROGRAMS = 5e-5
_ACCELERATOR_SPEED = 50
_PADDED_RUN, _PADDED_COMPILE = 1.1, 1.25
# Roomy bounds get an account only if they take at most so many times as long as exact sizes.
_ROOMY_RUN = 1.3

# An op gets a program of its own if that pays so many times sooner than its region's, and saves
# so much, although copies to and from NumPy make it take so many times as long.
_SOONER, _WORTH_A_CUT, _ALONE = 2, 600, 2
_MAX_ACCOUNTS = 64


@dataclass(eq=False)
class Account:
    """A program that may be compiled: what it costs to `run` and to `compile`, and its credit.

    Attributes:
        saved: The time that it would have saved `since` a moment on the ledger's clock.
        credit: That time, divided by the share of the compile that it has to save.
    """

    key: int
    run: float
    compile: float
    padding: Padding | None = None
    saved: float = 0
    since: float = 0
    credit: float = 0
    was_started: bool = False

    def add(self, saving: float, share: float, now: float) -> None:
        if not self.saved:
            self.since = now
        self.saved += saving
        self.credit += saving / share

    def reset(self) -> None:
        """Start to save afresh. A program that has failed keeps its infinite debt."""
        self.saved, self.credit = 0, min(self.credit, 0)

    def covers(self, sizes: np.ndarray) -> bool:
        return self.padding is not None and self.padding.covers(sizes)

    @staticmethod
    def of(
        site: Site, kernels: Sequence[Kernel], key: int, cost: Cost, padding: Padding | None = None
    ) -> Account:
        outputs, run = site.region.output_specs(kernels), cost.xla
        crossing = sum(math.prod(spec.shape) * spec.dtype.itemsize for spec in outputs)
        run += crossing * _BYTE_BETWEEN_PROGRAMS
        run /= 1 if runtime.is_host(kernels[0].place) else _ACCELERATOR_SPEED
        run += LAUNCH + _ARGUMENT * (len(site.inputs) + len(site.outputs))
        distinct = sum({kernel.key: kernel.cost.compile for kernel in kernels}.values())
        compile = distinct + (cost.compile - distinct) * SHARE_OF_A_REPEAT
        if len(kernels) > 1:
            compile = max(compile, _COMPILE_OF_AN_OUTPUT * len(outputs))
        if padding is None:
            return Account(key, run, COMPILE + compile)
        return Account(key, run * _PADDED_RUN, COMPILE + compile * _PADDED_COMPILE, padding)


class Variant:
    """A region at given sizes.

    Attributes:
        uncompiled: The cost of running its ops one by one.
        hot: By position, what is saved by those ops that pay for a program of their own far sooner
            than the region would, as a GELU between two products does.
        without_program: The cost once those have their programs.
        runs: How often it has been planned.
        slow: The positions of the ops that XLA would slow down, such as a sort.
    """

    def __init__(self, site: Site, kernels: Sequence[Kernel], key: int) -> None:
        cost = Cost.total(kernel.cost for kernel in kernels)
        self.exact = Account.of(site, kernels, key, cost)
        self.uncompiled = cost.numpy
        self.hot: dict[int, float] = {}
        self.slow: list[int] = []
        if not runtime.is_host(kernels[0].place):
            self.uncompiled = self.exact.run + (LAUNCH + 4 * _ARGUMENT) * (len(kernels) - 1)
        elif len(kernels) > 1 and cost.numpy > _WORTH_A_CUT:
            rate = _SOONER * (cost.numpy - self.exact.run) / self.exact.compile
            for position, (numpy, xla, compile) in enumerate(kernel.cost for kernel in kernels):
                if (gain := numpy - _ALONE * xla) > max(_WORTH_A_CUT, rate * (COMPILE + compile)):
                    self.hot[position] = gain
                elif xla > 2 * numpy + _WORTH_A_CUT:
                    self.slow.append(position)
        self.without_program = self.uncompiled - sum(self.hot.values())
        self._padded: list[Account] = []
        self._version = self.runs = 0

    def accounts(self, site: Site, kernels: Sequence[Kernel]) -> list[Account]:
        """Those of all the programs that could run it. The last is the one that serves most."""
        region = site.region
        if self._version != region.version:
            sizes = bounds.sizes_of(kernels)
            own = [_account_at(site, kernels, sizes, each) for each in (bounds.fine, bounds.coarse)]
            roomy = _account_at(site, kernels, sizes, bounds.roomy)
            if roomy is not None and roomy.run < _ROOMY_RUN * self.exact.run:
                own.append(roomy)
            others = [a for a in dict.fromkeys(region.accounts.values()) if a not in own]
            covering = [a for a in others if a.covers(sizes)]
            self._padded = list(dict.fromkeys(filter(None, [*covering, *own])))
            self._version = region.version
        return [self.exact, *self._padded]


def _account_at(
    site: Site, kernels: Sequence[Kernel], sizes: np.ndarray, rounded: bounds.Rounding
) -> Account | None:
    """The account for the bounds that these sizes round to."""
    region, pattern = site.region, site.region.pattern
    if pattern is None or not pattern.is_dynamic.any():
        return None
    dynamic = sizes[np.unique(pattern.classes[pattern.is_dynamic])].tolist()
    key = rounded, sizes[~pattern.is_dynamic].tobytes(), *map(rounded, dynamic)
    account = region.accounts.get(key)
    if account is None or not account.covers(sizes):
        padding = Padding(kernels, pattern, rounded)
        account = Account.of(site, kernels, region.key ^ padding.key, padding.cost, padding)
        account = next((a for a in region.accounts.values() if a.key == account.key), account)
        region.accounts[key] = account
        if len(region.accounts) > _MAX_ACCOUNTS:
            accounts = region.accounts
            del accounts[min(accounts, key=lambda k: accounts[k].was_started)]
        region.version += 1
    return account if account.covers(sizes) else None
