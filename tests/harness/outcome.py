"""All that a call does: values, dtypes, shapes, writes, aliasing and two orders of gradients."""

import numpy as np
import torch

import oneflow

MODES = ("numpy", "op_by_op", "fused", "graph")
_TOLERANCES = {"float64": 1e-9, "float32": 3e-5, "float16": 1e-2, "bfloat16": 6e-2}


def _dtype_name(tensor):
    return str(tensor.dtype).split(".")[1]


def _weights(flow, tensor):
    """A gradient for the tensor that tells its elements apart."""
    wave = np.cos(0.7 * np.arange(tensor.numel()) + 0.3).reshape(tuple(tensor.shape))
    return flow.tensor(wave).to(tensor.dtype)


def _gradients(flow, outputs, leaves, create_graph):
    outputs = [output for output in outputs if output.requires_grad]
    grads = [None] * len(leaves)
    if outputs:
        seeds = [_weights(flow, output) for output in outputs]
        grads = flow.autograd.grad(outputs, leaves, seeds, True, create_graph, allow_unused=True)
    return [flow.zeros_like(leaf) if grad is None else grad for grad, leaf in zip(grads, leaves)]


def _observe(flow, call, op, inputs, second_order):
    """Make the call, and return by name every tensor that shows what it did."""
    leaves, arguments = [], []
    for (array, _), tensor in zip(call.arrays(), inputs):
        tensor = tensor.detach().clone()
        if array.requires_grad and "float" in array.dtype:
            leaves.append(tensor.requires_grad_(True))
        arguments.append(tensor.clone())  # No leaf, so that the op may write to it.
    result = call.run(op, flow, arguments)
    results = result if isinstance(result, tuple | list) else [result]
    outputs = [r if isinstance(r, flow.Tensor) else flow.tensor(r) for r in results]

    seen = {f"output {i}": output.clone() for i, output in enumerate(outputs)}
    seen |= {f"argument {i} afterwards": a.clone() for i, a in enumerate(arguments)}
    if leaves:
        first = _gradients(flow, outputs, leaves, create_graph=False)
        seen |= {f"gradient {i}": grad for i, grad in enumerate(first)}
    if leaves and second_order:
        # Squared, so that the incoming gradient has a history even where the op is linear.
        squares = [output * output for output in outputs if output.requires_grad]
        second = _gradients(flow, _gradients(flow, squares, leaves, True), leaves, False)
        seen |= {f"second derivative {i}": grad for i, grad in enumerate(second)}
    if outputs and outputs[0].numel():
        corner = outputs[0].detach()[(0,) * outputs[0].ndim]
        corner.copy_(corner == 0)
        seen |= {f"argument {i} after a write to the output": a for i, a in enumerate(arguments)}
    return seen


def inputs_for(flow, call):
    return [flow.tensor(data).to(getattr(flow, array.dtype)) for array, data in call.arrays()]


def _as_arrays(seen):
    arrays = {}
    for name, tensor in seen.items():
        wide = tensor.detach().double() if tensor.is_floating_point() else tensor
        arrays[name] = _dtype_name(tensor), np.array(wide.numpy())
    return arrays


def _has_second_order(call):
    """Half precision is too coarse for it, and at the chosen kinks it is undefined."""
    is_smooth = all("float16" not in a.dtype and a.values is None for a, _ in call.arrays())
    return call.case.second_order and is_smooth


def reference_outcome(call):
    seen = _observe(
        torch, call, call.case.reference, inputs_for(torch, call), _has_second_order(call)
    )
    return _as_arrays(seen)


def outcome(call, mode):
    def observe(*inputs):
        return _observe(oneflow, call, call.case.op, inputs, _has_second_order(call))

    class Observe(oneflow.nn.Graph):
        build = staticmethod(oneflow.enable_grad()(observe))

    inputs = inputs_for(oneflow, call)
    if mode == "graph":
        return _as_arrays(Observe()(*inputs))
    with oneflow.engine.use_executor(mode):
        seen = observe(*inputs)
    return _as_arrays(seen)


def assert_same_outcome(got, want, tolerance):
    assert list(got) == list(want)
    # A result is only as exact as the coarsest dtype that took part.
    coarsest = tolerance * max([_TOLERANCES.get(dtype, 0) for dtype, _ in want.values()])
    for name, (dtype, expected) in want.items():
        actual_dtype, actual = got[name]
        assert (name, actual_dtype, actual.shape) == (name, dtype, expected.shape)
        if dtype in _TOLERANCES:
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
            np.testing.assert_allclose(actual, expected, coarsest, coarsest * scale, err_msg=name)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=name)
