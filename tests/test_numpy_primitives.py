"""Each NumPy rule for a JAX primitive, against XLA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax import lax

import oneflow
from ofjax.engine.host.evaluator import NumpyFunction
from ofjax.engine.host.primitives import ARITHMETIC, COPYING, VIEWS
from ofjax_ops.barrier import cpu_barrier

rng = np.random.default_rng(0)
X, Y = rng.standard_normal((2, 3, 4), "f4")
CUBE = rng.standard_normal((4, 5, 6), "f4")
ODD = np.array([np.nan, np.inf, -np.inf, -0.0, 0, 0.5, -1.5, 2.5, 3e9, -3e19, 255.9], "f4")
INTS, DIVISORS = np.array([-7, 7, -7, 7, 0, 5]), np.array([2, -2, -2, 0, 3, 5])
BITS = np.array([2**63 + 5, 9], "u8")
MASK = X > 0
LONG = np.ones((4096, 2), jnp.bfloat16)
ROWS, STRAY = np.array([3, 0, 3]), np.array([1, 9, -9])
IMAGE, FILTERS = rng.standard_normal((2, 4, 7, 6), "f4"), rng.standard_normal((6, 2, 3, 2), "f4")
# Large enough for the rules' faster paths.
TABLE, PLACES = rng.standard_normal((600, 451), "f4"), rng.integers(0, 40, 600)
HOLED = np.where(rng.random((2048, 7)) < 0.01, np.nan, TABLE.ravel()[: 2048 * 7].reshape(-1, 7))


def convolve(x, filters):
    return lax.conv_general_dilated(x, filters, (2, 1), [(1, 2), (-1, 1)], (1, 2), (2, 1), None, 2)


def recur(x, y):
    return lax.scan(lambda h, row: (jnp.tanh(h * y[0] + row), h.sum()), y[1], x, reverse=True)


UNARY = [lax.abs, lax.ceil, lax.cos, lax.erf, lax.erfc, lax.exp, lax.expm1, lax.floor, lax.log]
UNARY += [lax.is_finite, lax.log1p, lax.logistic, lax.neg, lax.rsqrt, lax.sign, lax.sin, lax.sqrt]
UNARY += [lax.square, lax.tanh, lax.erf_inv, lax.round, jnp.round, lax.stop_gradient, jnp.copy]
UNARY += [
    lax.acos,
    lax.acosh,
    lax.asin,
    lax.asinh,
    lax.atan,
    lax.atanh,
    lax.cosh,
    lax.sinh,
    lax.tan,
]
UNARY += [lax.exp2]
BINARY = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.min]
BINARY += [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge]

SAMPLES = [
    *[(f, x) for f in UNARY for x in (X, ODD[:8], X.astype(jnp.bfloat16))],
    *[(f, *xs) for f in BINARY for xs in ((X, Y), (INTS, DIVISORS), (ODD[:8], ODD[7::-1]))],
    *[(f, INTS, DIVISORS) for f in (lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor)],
    *[(lax.bitwise_not, x) for x in (INTS, MASK)],
    *[(lambda x: lax.shift_right_logical(x, x.dtype.type(3)), x) for x in (INTS, BITS)],
    *[(lambda x, d=d: x.astype(d), ODD) for d in ("i8", "i4", "u1", bool, "f2", jnp.bfloat16)],
    (lambda x: x.astype("u1"), INTS),
    (lambda x: (x.view("i4"), x.view("u1"), x.view("i8")), X),
    *[(f, x) for f in (lax.lgamma, lax.digamma) for x in (X.astype("f8"), ODD[5:8])],
    (lambda x: (x << 3, x >> 1), INTS),
    (lax.atan2, X, Y),
    (lambda x, y: lax.complex(x, y).real, X, np.full_like(X, np.inf)),
    (lambda z: (z.real, z.conj().imag, abs(z * z / (z + 1)), jnp.exp(z).imag), X + 1j * Y),
    (lambda x: (lax.cummax(x, 0), lax.cummin(x, 1), lax.cumprod(x, 1)), X),
    (lambda x, i: (x.at[i].max(x[:3]), x.at[i].min(x[:3])), CUBE, ROWS),
    (lax.pow, X, np.round(Y)),
    (lambda x: (x**3, x**-2, x**0), X),
    (lambda x, y: lax.clamp(np.float32(0), x, y), X, Y),
    (lax.select, MASK, X, Y),
    (lambda which: lax.select_n(which, INTS, DIVISORS, -INTS), np.array([0, 1, 2, 2, 1, 0], "i4")),
    (jax.grad(lambda x: (x * x).sum()), X),
    *[(f, x) for f in (jnp.sum, jnp.prod, jnp.max, jnp.min) for x in (X, INTS, ODD)],
    (lambda x: (x.sum(0), x[:256].cumsum(0)[-1]), LONG),
    (lambda x: x.max(0, initial=-np.inf), np.zeros((0, 2), "f4")),
    (lambda mask: (mask.all(0), mask.any(1), mask.max(0)), MASK),
    *[(lambda x: (x.argmax(0), x.argmin(-1)), x) for x in (X, ODD, INTS)],
    (lambda x: (lax.cumsum(x, 0), lax.cumsum(x, 1, reverse=True)), X),
    *[(lambda x: (jnp.sort(x), jnp.argsort(x, 0, descending=True)), x) for x in (X, ODD, INTS)],
    (lambda a, b: jnp.einsum("abc,adc->dab", a, b), CUBE, CUBE[:, :2]),
    (lambda a, b: a.T @ b, LONG, LONG),
    (recur, X, Y),
    (lambda *xs: lax.optimization_barrier(xs), X, INTS),
    (lambda *xs: cpu_barrier(xs), X, INTS),
    (jax.grad(lambda x, y: recur(x, y)[1].sum(), (0, 1)), X, Y),
    (convolve, IMAGE, FILTERS),
    (jax.grad(lambda x, filters: jnp.sin(convolve(x, filters)).sum(), (0, 1)), IMAGE, FILTERS),
    (
        lambda x: (
            x.T,
            x.reshape(2, 6),
            x[None].squeeze(0),
            x[::-1],
            lax.slice(x, (1, 0), (3, 4), (1, 2)),
        ),
        X,
    ),
    (lambda x: lax.broadcast_in_dim(x, (3, 2, 4), (0, 2)), X),
    (lambda x: (*jnp.split(x, [1, 3], 1), *jnp.unstack(x), jnp.tile(x, (2, 1))), X),
    (lambda x, y: (jnp.concatenate([x, y], 1), jnp.stack([x, y], 1)), X, Y),
    (lambda x: x + lax.broadcasted_iota("f4", (3, 4), 1), X),
    (lambda x: lax.pad(x, np.float32(7), [(1, -1, 2), (-2, 3, 0)]), X),
    *[(lambda x, i: lax.dynamic_slice(x, (i, i), (2, 2)), X, np.int64(i)) for i in (1, 9)],
    (lambda x, i: lax.dynamic_update_slice(x, Y[:2, :2], (i, i)), X, np.int64(2)),
    (lambda x, i: (x[i], x[:, i], x[i, :, i], x[i, 1:4, i[:, None]]), CUBE, ROWS),
    *[(lambda x, i, m=m: x.at[i].get(mode=m), CUBE, STRAY) for m in ("clip", "fill")],
    (lambda x, i: jnp.take_along_axis(x, i, 1), X, np.array([[3, 0], [1, 1], [0, 2]])),
    (jax.vmap(lambda row, i: row.at[i].add(1)), X, ROWS),
    (
        lambda x, i: (x.at[:, i].add(x[:, i]), x.at[i[:2], 1:4].set(-1), x.at[i, :, i].add(2)),
        CUBE,
        ROWS,
    ),
    *[(lambda x, i, m=m: x.at[i].add(1, mode=m), CUBE, STRAY) for m in ("clip", "drop")],
    (lambda x: (lax.cumsum(x, 0), lax.cumsum(x, 1, reverse=True)), (TABLE * 8).round()),
    (lambda x, i: (x.at[i].add(x), x.T[i], x.at[i, 0].add(1)), (TABLE * 8).round(), PLACES),
    (lambda x, i: x.at[i].add(x[:200]), (TABLE * 8).round(), PLACES[:200]),
    (lambda x: (jnp.stack([x, -x, x]), jnp.concatenate([x[:200], x])), TABLE),
    (lambda x: (x.astype("i1"), (x * 99).astype("i1"), jnp.where(x > 9, 1, x)), TABLE),
]
NEWER_THAN_JAX_0_10 = {
    "log2": (lambda x: lax.log2(x), X),
    "one_minus_square": (lambda x: lax.one_minus_square(x), X),
    "polynomial": (lambda x, y: lax.polynomial(x, [1, y, 0.5]), X, Y),
}
SAMPLES += [sample for name, sample in NEWER_THAN_JAX_0_10.items() if hasattr(lax, name)]


@pytest.mark.parametrize("number", range(len(SAMPLES)))
def test_numpy_agrees_with_xla(number):
    function, *operands = SAMPLES[number]
    evaluate = NumpyFunction(jax.make_jaxpr(function)(*operands))
    assert evaluate.missing == set()
    before = [np.array(operand) for operand in operands]
    results = evaluate(*map(np.asarray, operands))
    for got, want in zip(results, jax.tree.leaves(jax.jit(function)(*operands)), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if jnp.issubdtype(want.dtype, jnp.floating):
            tolerance = 20 * float(jnp.finfo(want.dtype).eps) if want.itemsize > 2 else 0.01
            got, want = got.astype("f8"), np.asarray(want).astype("f8")
            np.testing.assert_allclose(got, want, tolerance, 10 * tolerance)
        else:
            np.testing.assert_array_equal(got, want)
    for operand, copy in zip(operands, before):
        assert np.asarray(operand).tobytes() == copy.tobytes()


def test_every_rule_has_a_sample():
    def primitives(jaxpr):
        for equation in jaxpr.eqns:
            yield equation.primitive.name
        for inner in jax.extend.core.subjaxprs(jaxpr):
            yield from primitives(inner)

    sampled = {name for f, *xs in SAMPLES for name in primitives(jax.make_jaxpr(f)(*xs).jaxpr)}
    # Only a template has sizes for operands.
    assert {*VIEWS, *COPYING, *ARITHMETIC} - sampled <= {*NEWER_THAN_JAX_0_10, "size"}


def test_the_extremes_of_short_rows_keep_nan():
    largest, smallest = NumpyFunction(jax.make_jaxpr(lambda x: (x.max(1), x.min(1)))(HOLED))(HOLED)
    np.testing.assert_array_equal(largest, HOLED.max(1))
    np.testing.assert_array_equal(smallest, HOLED.min(1))


def test_a_long_running_sum_of_positive_numbers_never_falls():
    x = np.exp(8 * TABLE.astype("f8"))
    (totals,) = NumpyFunction(jax.make_jaxpr(lambda x: x.cumsum(1))(x))(x)
    assert (np.diff(totals) >= 0).all()
    np.testing.assert_allclose(totals, x.cumsum(1), 1e-13)


def convolved(flow, x, weight, **options):
    x, weight = (flow.tensor(each, requires_grad=True) for each in (x, weight))
    y = flow.nn.functional.conv2d(x, weight, **options)
    y.backward(flow.tensor(np.random.default_rng(1).standard_normal(tuple(y.shape), "f4")))
    return [each.detach().numpy() for each in (y, x.grad, weight.grad)]


@pytest.mark.parametrize(
    ("shape", "outputs", "options"),
    [
        ((2, 64, 15, 18), 72, {"padding": 1}),
        ((1, 72, 41, 37), 64, {"padding": (0, 3)}),
        ((25, 64, 4, 4), 64, {"padding": 2}),
        ((3, 3, 40, 33), 8, {"padding": 1, "stride": 2}),
        ((3, 4, 20, 33), 8, {"dilation": 2, "groups": 2}),
    ],
)
@pytest.mark.parametrize("spoiled", [None, np.inf])
def test_convolutions_by_tiles_and_by_planes_agree_with_pytorch(shape, outputs, options, spoiled):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, "f4")
    weight = rng.standard_normal((outputs, shape[1] // options.get("groups", 1), 3, 3), "f4")
    if spoiled:
        x[0, 1, 2, 2] = spoiled
    with oneflow.engine.use_executor("numpy"):
        results = convolved(oneflow, x, weight, **options)
    for got, want in zip(results, convolved(torch, x, weight, **options)):
        np.testing.assert_allclose(got, want, 0, 5e-6 * abs(want[np.isfinite(want)]).max())
