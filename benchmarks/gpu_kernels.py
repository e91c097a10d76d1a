"""Each Pallas kernel's op, forward and backward in bfloat16, written once for ofjax and PyTorch."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import oneflow as flow

CALLS_PER_TURN, TURNS = 10, 7


class Op(NamedTuple):
    """`call(framework, *leaves, *constants)`. `passes` is its traffic, in first leaves."""

    call: Callable
    shapes: list[tuple[int, ...]]
    constants: Callable[[Any], list] = lambda framework: []
    passes: int = 0


def layer_norm(rows: int, width: int) -> Op:
    def call(framework, x, *parameters):
        return framework.nn.functional.layer_norm(x, (width,), *parameters)

    return Op(call, [(rows, width), (width,), (width,)], passes=5)


def rms_norm(rows: int, width: int) -> Op:
    def call(framework, x, weight):
        return framework.nn.functional.rms_norm(x, (width,), weight, 1e-5)

    return Op(call, [(rows, width), (width,)], passes=5)


def causal_softmax(count: int, length: int) -> Op:
    def call(framework, x, mask):
        if framework is flow:
            return flow._C.fused_scale_mask_softmax(x, mask, fill_value=-1e4, scale=0.125)
        return torch.where(mask, x * 0.125, -1e4).softmax(-1)

    def mask(framework):
        return [framework.ones(length, length).tril().bool()]

    return Op(call, [(count, length, length)], mask, passes=5)


def cross_entropy(rows: int, classes: int) -> Op:
    def call(framework, x, labels):
        return framework.nn.functional.cross_entropy(x, labels, reduction="none")

    return Op(call, [(rows, classes)], lambda f: [f.arange(rows) % classes], passes=3)


def _attention(shape: tuple[int, ...], constants: Callable = lambda _: [], **options: Any) -> Op:
    batch, heads, length, width = shape

    def call(framework, *operands):
        by_head = [x.transpose(1, 2) for x in operands[:3]]
        attend = framework.nn.functional.scaled_dot_product_attention
        return attend(*by_head, *operands[3:], **options).transpose(1, 2)

    return Op(call, [(batch, length, heads, width)] * 3, constants)


def biased_attention(*shape: int) -> Op:
    _, heads, length, _ = shape
    return _attention(shape, lambda f: [f.randn(1, heads, length, length).bfloat16()])


def masked_attention(*shape: int) -> Op:
    batch, _, length, _ = shape
    return _attention(shape, lambda f: [f.rand(batch, 1, 1, length) < 0.9])


def dropped_attention(*shape: int) -> Op:
    return _attention(shape, dropout_p=0.1, is_causal=True)


def glu(rows: int, inputs: int, outputs: int) -> Op:
    def call(framework, x, weight, bias):
        if framework is flow:
            return flow._C.fused_glu(x, weight, bias, activation="gelu")
        hidden, gate = torch.nn.functional.linear(x, weight, bias).chunk(2, -1)
        return hidden * torch.nn.functional.gelu(gate)

    return Op(call, [(rows, inputs), (2 * outputs, inputs), (2 * outputs,)])


SIZES = [
    (layer_norm, 2**17, 768),
    (layer_norm, 2**15, 4096),
    (rms_norm, 2**17, 768),
    (rms_norm, 2**15, 4096),
    (causal_softmax, 96, 1024),
    (cross_entropy, 8192, 50304),
    (biased_attention, 8, 12, 1024, 64),
    (biased_attention, 4, 16, 2048, 128),
    (masked_attention, 8, 12, 1024, 64),
    (dropped_attention, 8, 12, 1024, 64),
    (dropped_attention, 4, 16, 2048, 128),
    (glu, 2**17, 128, 512),
    (glu, 2**13, 1024, 4096),
]
# Enough to show that the script works where the CPU stands in for a GPU.
SMALL_SIZES = dict.fromkeys((make, *[8] * len(sizes)) for make, *sizes in SIZES)


def _both_passes(framework: Any, op: Op) -> Callable:
    @framework.enable_grad()
    def run(grad, *operands):
        leaves = [x.detach().requires_grad_() for x in operands[: len(op.shapes)]]
        result = op.call(framework, *leaves, *operands[len(leaves) :])
        return result.detach(), *framework.autograd.grad(result, leaves, grad)

    return run


def prepared(op: Op, side: str) -> Callable[[], Any]:
    """A warmed-up call of both passes, by "PyTorch", or with ofjax's kernels "on" or "off"."""
    framework = torch if side == "PyTorch" else flow
    device = "cuda" if framework.cuda.is_available() else "cpu"
    run = _both_passes(framework, op)
    operands = [framework.randn(shape, device=device).bfloat16() for shape in op.shapes]
    operands += [constant.to(device) for constant in op.constants(framework)]
    if framework is flow:
        flow.backends.pallas.mode = side
        run = type("Passes", (flow.nn.Graph,), {"build": staticmethod(run)})()
    grad = framework.randn_like(op.call(framework, *operands))
    for _ in range(3):
        run(grad, *operands)
    return lambda: run(grad, *operands)


def seconds(call: Callable[[], Any]) -> float:
    """The median time of a call, among several that are launched without waiting."""
    turns = []
    for _ in range(TURNS):
        started = time.perf_counter()
        for _ in range(CALLS_PER_TURN):
            result = call()
        result[-1].flatten()[:1].cpu().float().numpy()
        turns.append((time.perf_counter() - started) / CALLS_PER_TURN)
    return statistics.median(turns)


def copy_bandwidth() -> float:
    """The bytes that a plain copy reads and writes in a second."""
    source = torch.randn(2**28, device="cuda") if torch.cuda.is_available() else torch.randn(2**20)
    return 2 * source.nbytes / seconds(lambda: [source.clone()])
