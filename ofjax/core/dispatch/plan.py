"""An op at given specs: its kernel, and the kernels of its backward pass.

Everything that follows from shapes and dtypes is worked out here, once, and cached.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ofjax.core import size
from ofjax.core.dispatch import promotion
from ofjax.core.dispatch.bound_op import Static, bind
from ofjax.core.dispatch.passes import Passes, Seeds
from ofjax.core.dispatch.promotion import is_inexact, kind_of
from ofjax.core.dispatch.targets import target_of
from ofjax.core.dispatch.templates import Templates, templates_for
from ofjax.core.spmd.global_ops import common_placement, global_kernel
from ofjax.engine.kernel import (
    Identity,
    Kernel,
    PointwiseKernel,
    TemplateKernel,
    TracedKernel,
    digest,
)
from ofjax.engine.place import CPU, META, GlobalLayout, Location
from ofjax.engine.value import Spec
from ofjax.engine.xla.memory_check import require_possible
from ofjax.engine.xla.runtime import own_place
from ofjax.engine.xla.switches import switches
from ofjax_ops.declaration import Family, Op


class Plan:
    """How to run an op on operands of given specs, and get gradients for the `wanted` ones.

    Positions count only the operands that are not None. Where gradients are wanted, the kernel
    outputs the op's results and then its residuals. A pointwise op has none: it is cheaper to
    redo. Nor has an op on global values, because no rule says what sbp they would have.
    `is_exact` rules out a template. `split` is for the local plan behind a global one: it says how
    the first operand is sharded.

    Attributes:
        place: The device of an op on local values.
        results: The specs of the op's own results.
        differentiable: The positions of the results that a gradient can come through.
        passes_gradient: Whether the result's gradient is each operand's, so that none is saved.
        residuals: What the backward kernel reads, as positions in operands + kernel outputs.
    """

    kernel: Kernel

    def __init__(
        self,
        op: Op,
        static: Static,
        specs: tuple[Spec | None, ...],
        wanted: tuple[int, ...],
        place: Location | None,
        autocast: tuple[tuple[str, np.dtype], ...] = (),
        is_exact: bool = False,
        split: GlobalLayout | None = None,
    ) -> None:
        self.wanted = wanted
        self.residuals: list[int] = []
        self._inputs = inputs = [spec for spec in specs if spec is not None]
        self._backward_kernels: dict[tuple[Spec | None, ...], Kernel] = {}
        self._templates: Templates | None = None
        result_count = None
        placement = common_placement(op.name, [*[spec.place for spec in inputs], place])
        own = place or _common_place(op, inputs) if placement is None else own_place(placement.kind)
        self.place = None if placement else own
        self.has_residuals = op.family is not Family.POINTWISE and placement is None
        kinds = tuple(spec and kind_of(spec) for spec in specs)
        half = dict(autocast).get(own.kind)
        split = split if placement is None else _split_of(inputs, placement)
        target = target_of(own, split, len(inputs[0].shape) if split else 0)
        self.call = bind(op, static, kinds, half, target)
        name = f"{dict(static)['call'].op.name}_backward" if op.is_pullback else op.name
        structure = self.call.identity.structure, wanted, split, switches.deterministic
        identity = self.call.identity._replace(structure=structure)
        try:
            if placement is not None:
                as_local = tuple(s.at(own) if s and s.place else s for s in specs)
                local = plan_for(op, static, as_local, (), own, autocast, True, split).kernel
                demanded = place if isinstance(place, GlobalLayout) else None
                self.kernel = global_kernel(
                    self.call, dict(static), local, inputs, placement, demanded
                )
            elif op.family is Family.POINTWISE:
                shape = size.broadcast(*[spec.shape for spec in inputs])
                self.kernel = PointwiseKernel(name, identity, self.call, inputs, own, shape)
            else:
                self.kernel = self._forward_kernel(name, identity, own, is_exact)
                self.residuals, result_count = self._passes.residuals, self._passes.result_count
        except (TypeError, ValueError) as error:
            raise RuntimeError(f"{op.name} cannot take the operands {inputs}: {error}") from None
        self.results = self.kernel.outputs[:result_count]
        if placement is None and not (wanted and self.has_residuals):
            self.kernel.origin = self.call
        if not op.is_view and own != META:  # An expanded view takes no memory of its own.
            require_possible(name, self.results, own)
        dtypes = {inputs[position].dtype for position in wanted}
        self.passes_gradient = op.passes_gradient and dtypes == {self.results[0].dtype}
        self.differentiable = [i for i, r in enumerate(self.results) if is_inexact(r.dtype)]

    def _forward_kernel(
        self, name: str, identity: Identity, place: Location, is_exact: bool
    ) -> Kernel:
        call, inputs, found = self.call, self._inputs, None
        if not (is_exact or call.op.fixed_sizes) and identity.is_portable:
            found = templates_for(name, identity, call, inputs, self.wanted, place)
        if found is None:
            passes = self._passes = Passes(call, inputs, self.wanted)
            return TracedKernel(name, identity, passes.forward, inputs, place, passes.output_order)
        self._templates, symbols = found
        passes = self._passes = self._templates.passes
        identity, template = Identity(self._templates.structure, symbols), self._templates.forward
        assert template is not None
        return TemplateKernel(name, identity, template, inputs, place, passes.output_order)

    def backward_kernel(self, grads: tuple[Spec | None, ...]) -> Kernel:
        """From the residuals, and the results' gradients that are not None, to the wanted ones."""
        if grads not in self._backward_kernels:
            self._backward_kernels[grads] = self._backward_kernel(grads)
        return self._backward_kernels[grads]

    def _backward_kernel(self, grads: tuple[Spec | None, ...]) -> Kernel:
        forward, passes = self.kernel, self._passes
        seeds: Seeds = tuple("absent" if grad is None else grad.order for grad in grads)
        known = [*self._inputs, *forward.outputs]
        inputs = [known[i] for i in self.residuals] + [grad for grad in grads if grad is not None]
        name, place, order_of = f"{forward.name}_backward", forward.place, passes.gradient_order
        identity = forward.identity._replace(structure=digest(forward.structure, seeds))
        if self._templates is None:
            identity = identity._replace(sizes=forward.key)
            return TracedKernel(name, identity, passes.backward(seeds), inputs, place, order_of)
        template = self._templates.backward(seeds)
        return TemplateKernel(name, identity, template, inputs, place, order_of)


plan_for = lru_cache(maxsize=4096)(Plan)


def promote_to(dtype: np.dtype) -> None:
    """Choose the float that integers are promoted to, and forget the plans made for another."""
    if dtype != promotion.default_float:
        promotion.default_float = dtype
        bind.cache_clear()
        plan_for.cache_clear()


def _split_of(inputs: list[Spec], placement: GlobalLayout) -> GlobalLayout | None:
    """The first operand's layout, if it is split among accelerators."""
    first = inputs[0].place if inputs else None
    if placement.kind == "cpu" or len(placement.ranks) == 1 or not isinstance(first, GlobalLayout):
        return None
    return first if any(isinstance(sbp, int) for sbp in first.sbp) else None


def _common_place(op: Op, inputs: list[Spec]) -> Location:
    places = {spec.place for spec in inputs if spec.place is not None}
    if not places:
        raise TypeError(f"{op.name} needs a tensor among its operands, but got only numbers")
    if len(places) > 1:  # A 0-d tensor on the CPU goes along, as a number would.
        places = {spec.place for spec in inputs if spec.place and (spec.shape or spec.place != CPU)}
    if len(places) > 1:
        raise RuntimeError(
            f"{op.name}: Expected all tensors to be on the same device, but found "
            f"{' and '.join(sorted(map(str, places)))}. Move them with .to(device)."
        )
    return places.pop()
