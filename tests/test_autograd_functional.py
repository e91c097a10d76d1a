import numpy as np
import pytest
import torch

import oneflow as flow
from support import as_graph, assert_close

autograd = flow.autograd

# Functions, with the shapes of their inputs. A list of shapes stands for a tuple of tensors.
SCALAR = [
    (lambda x: (x**3).sum(), (2, 2)),
    (lambda x: x.sum(), (2,)),
    (lambda x: x.exp(), ()),
    (lambda x: (x * x.sin()).sum().reshape(1), [(2,)]),
    (lambda x, y, unused: (x @ y).tanh().sum(), [(1, 2), (2,), (3,)]),
]
GENERAL = [
    *SCALAR,
    (lambda x: x, (2,)),
    (lambda x: (x.softmax(0),), (3,)),
    (lambda x, y: (x * y, y.exp(), x.detach()), [(2, 1), (2,)]),
]


def random_like(lib, shapes, seed):
    if isinstance(shapes, list):
        return tuple(random_like(lib, shape, seed + i) for i, shape in enumerate(shapes))
    return lib.tensor(np.random.default_rng(seed).standard_normal(shapes), requires_grad=True)


def leaves(nested):
    return [x for item in nested for x in leaves(item)] if isinstance(nested, tuple) else [nested]


def shapes_of(nested):
    return list(map(shapes_of, nested)) if isinstance(nested, tuple) else tuple(nested.shape)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    "name, function, shapes",
    [(name, *case) for name in ("vjp", "jvp", "jacobian") for case in GENERAL]
    + [(name, *case) for name in ("vhp", "hvp", "hessian") for case in SCALAR],
)
def test_results_and_their_gradients_match_pytorch(name, function, shapes, create_graph):
    def differentiate(lib):
        inputs = random_like(lib, shapes, 0)
        like = shapes_of(function(*leaves(inputs))) if name == "vjp" else shapes
        v = () if name in ("jacobian", "hessian") else (random_like(lib, like, 9),)
        result = getattr(lib.autograd.functional, name)(function, inputs, *v, create_graph)
        assert create_graph or not any(x.requires_grad for x in leaves(result))
        sources = leaves((inputs, v))
        assert all(x.grad is None for x in sources)
        sum((x * x).sum() for x in leaves(result) + sources).backward()
        return shapes_of(result), leaves(result) + [x.grad for x in sources]

    with flow.engine.use_executor("numpy"):
        (structure, ours), (expected, theirs) = differentiate(flow), differentiate(torch)
        assert structure == expected
        for own, other in zip(ours, theirs):
            assert_close(own, other, 1e-9)


@pytest.mark.parametrize("create_graph", [False, True])
def test_an_input_counts_only_where_it_is_passed(create_graph):
    x = flow.tensor(3.0, requires_grad=True)
    with flow.no_grad():
        slopes = autograd.jacobian(lambda a, b: a * b * b * x, (x, x), create_graph)
    assert [slope.item() for slope in slopes] == [27, 54]


def test_hints_defaults_and_empty_results():
    x = flow.tensor([3.0])
    assert autograd.jacobian(flow.square, x, vectorize=True, strategy="forward-mode").item() == 6
    products = autograd.vjp, autograd.jvp, autograd.vhp, autograd.hvp
    assert [product(lambda x: x**3, x, strict=True)[1].item() for product in products] == [
        27,
        27,
        18,
        18,
    ]
    assert autograd.jacobian(lambda x: x[:0], x).shape == (0, 1)
    assert autograd.jvp(lambda x: x.argmax(), x)[1].item() == 0


def test_a_graph_can_hold_them():
    def build(x):
        return autograd.hessian(lambda x: (x**3).sum(), x), autograd.jvp(flow.square, x, x)[1]

    graph = as_graph(build)
    graph(flow.zeros(2))
    assert [y.tolist() for y in graph(flow.tensor([1.0, 2.0]))] == [[[6, 0], [0, 12]], [2, 8]]


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda x: autograd.jacobian(lambda a, b: a, (x, x), strict=True), RuntimeError, "strict"),
        (lambda x: autograd.jvp(flow.Tensor.detach, x, x, strict=True), RuntimeError, "strict"),
        (
            lambda x: autograd.hessian(lambda a, b: a @ a, (x, x), strict=True),
            RuntimeError,
            "strict",
        ),
        (lambda x: autograd.vjp(flow.exp, x), RuntimeError, "left out"),
        (lambda x: autograd.jvp(flow.sum, x, x[:1]), RuntimeError, r"\(2,\).*\(1,\)"),
        (lambda x: autograd.hessian(flow.exp, x), RuntimeError, "one element"),
        (lambda x: autograd.jacobian(flow.exp, x.long()), RuntimeError, "floating point"),
        (lambda x: autograd.jacobian(flow.exp, (x, 1)), TypeError, "Tensor, int"),
        (lambda x: autograd.jacobian(lambda x: 1.0, x), TypeError, "result.*float"),
        (lambda x: autograd.jacobian(flow.exp, x, strategy="sideways"), ValueError, "sideways"),
        (lambda x: autograd.gradcheck(flow.exp, x), ValueError, "requires grad"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(flow.ones(2))


class SquareOnce(autograd.Function):
    """Its first derivative is right, and its second is not."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * ctx.saved_tensors[0].detach() * grad


def test_finite_differences_tell_right_gradients_from_wrong_ones():
    x, y = random_like(flow, [(2, 2), (2,)], 0)
    before = x.tolist()
    with flow.engine.use_executor("numpy"):
        for check in (autograd.gradcheck, autograd.gradgradcheck):
            assert check(lambda a, b, dim: (a * y).max(dim), (x, y, 1))
        assert autograd.gradcheck(SquareOnce.apply, x)
        with pytest.raises(RuntimeError, match="finite differences give"):
            autograd.gradgradcheck(SquareOnce.apply, x)
    assert (x.tolist(), x.grad) == (before, None)
