"""One program for many sizes. The op rows and the random chains also run padded, one size each."""

import numpy as np
import pytest

import oneflow as flow
from ofjax.engine.padding.data import Padded
from support import Spent, assert_close

nn, F = flow.nn, flow.nn.functional


def floats(*shape):
    return flow.tensor(np.random.default_rng(shape).standard_normal(shape, "f"))


def ids(high, *shape):
    return flow.tensor(np.random.default_rng(shape).integers(0, high, shape))


def assigned(x, rows):
    y = x.clone()
    y[rows] = x[:1] * 2
    y[:, 1:-1] = x[:, 2:]
    return y


# Each makes a module, and a function of that and of two sizes.
MODELS = {
    "attention": (
        lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0.2, batch_first=True),
        lambda layer, b, t: layer(floats(b, t, 8), src_key_padding_mask=ids(9, b, t) == 9),
    ),
    "causal attention": (
        lambda: nn.Linear(4, 4),
        lambda layer, b, t: F.scaled_dot_product_attention(
            layer(floats(b, 2, t, 4)), floats(b, 2, t, 4), floats(b, 2, t, 4), is_causal=True
        ),
    ),
    "a language model's loss": (
        lambda: nn.Sequential(nn.Embedding(11, 6, padding_idx=0), nn.RMSNorm(6), nn.Linear(6, 11)),
        lambda model, b, t: F.cross_entropy(
            model(ids(11, b, t))[:, :-1].reshape(-1, 11), ids(11, b, t)[:, 1:].reshape(-1)
        ),
    ),
    "convolutions": (
        lambda: nn.Sequential(
            nn.Conv2d(3, 4, 3, 2, 1, bias=False),
            nn.BatchNorm2d(4),
            nn.MaxPool2d(3, 2, 1),
            nn.Conv2d(4, 4, 3, padding=1, groups=4),
            nn.ConvTranspose2d(4, 4, 2, 2),
            nn.GroupNorm(2, 4),
            nn.AvgPool2d(3, 1, 1, count_include_pad=False),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            nn.Upsample(scale_factor=2),
            nn.AdaptiveAvgPool2d(1),
        ),
        lambda model, h, w: model(floats(2, 3, h, w)),
    ),
    "recurrent layers": (
        lambda: nn.LSTM(3, 4, bidirectional=True),
        lambda layer, t, b: layer(floats(t, b, 3))[0],
    ),
    "joins and slices": (
        lambda: nn.Linear(3, 3),
        lambda layer, m, n: (
            flow.cat([layer(floats(m, 3)), floats(n, 3), floats(2, 3)])
            .flip(0)[1::2]
            .cumsum(0)
            .t()
            .repeat(2, 2)
        ),
    ),
    "gathers and scatters": (
        lambda: nn.Linear(3, 5),
        lambda layer, nodes, edges: (
            flow.zeros(nodes, 5)
            .index_add(
                0,
                ids(nodes, edges),
                assigned(layer(floats(nodes, 3)), ids(nodes, 1))[ids(nodes, edges)],
            )
            .sort(0)[0]
            .gather(0, ids(nodes, edges, 5))
        ),
    ),
    "padding and a CTC loss": (
        lambda: nn.Linear(3, 6),
        lambda layer, t, n: F.ctc_loss(
            layer(F.pad(floats(t, 2, 3), (0, 0, 0, 0, 0, 2 * n))).log_softmax(2),
            ids(5, 2, n) + 1,
            [t + 2 * n, t + n],
            [n, n // 2],
        ),
    ),
    "einsum": (
        lambda: nn.Linear(3, 4, bias=False),  # A bias would get only noise for a gradient.
        lambda layer, m, n: flow.einsum("id,jd->ij", layer(floats(m, 3)), floats(n, 4)).softmax(0),
    ),
}
SIZES = [(17, 23), (21, 18), (30, 27), (19, 29), (25, 22), (28, 20), (18, 26), (29, 19)]


def outcome(module, function, sizes):
    flow.manual_seed(sum(sizes))
    result = function(module, *sizes)
    grads = flow.autograd.grad((result * result.detach().cos()).sum(), list(module.parameters()))
    return [each.detach().numpy().copy() for each in (result, *grads, *module.buffers())]


@pytest.fixture
def without_numpy(monkeypatch):
    """An accelerator's policy."""
    monkeypatch.setattr(flow.engine.xla.runtime, "is_host", lambda place: False)
    yield
    flow.engine.synchronize()


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_new_sizes_cost_no_trace_and_no_compile_and_give_the_exact_results(name, monkeypatch):
    make, function = MODELS[name]
    with flow.engine.use_executor("numpy"):
        flow.manual_seed(0)
        module = make()
        expected = [outcome(module, function, sizes) for sizes in SIZES]
        flow.manual_seed(0)
        module = make()
    monkeypatch.setattr(flow.engine.xla.runtime, "is_host", lambda place: False)
    found = [outcome(module, function, sizes) for sizes in SIZES[:5]]
    with Spent() as spent:
        found += [outcome(module, function, sizes) for sizes in SIZES[5:]]
    assert (spent.compiles, spent.numpy_ops) == (0, 0)
    assert spent.padded_launches > 0
    for got, want in zip(sum(found, []), sum(expected, []), strict=True):  # noqa: RUF017
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4 * np.abs(want).max() + 1e-6)
    with flow.engine.use_executor("numpy"), Spent() as spent:
        outcome(module, function, (41, 37))
    assert spent.traces == 0


def test_a_draw_does_not_depend_on_the_bound():
    def draws(way):
        flow.manual_seed(3)
        with flow.engine.use_executor(way):
            return [F.dropout(flow.ones(3, 5, 7)).tolist(), flow.randint(0, 99, (6, 3)).tolist()]

    assert draws("padded") == draws("numpy")


def test_padding_is_hostile_and_stays_out_of_sight():
    with flow.engine.use_executor("padded"):
        x = floats(3, 5).exp()
    data = x._storage.value.data
    assert type(data) is Padded and np.isnan(np.asarray(data.array)[3:]).all()
    assert x.shape == x.numpy().shape == np.from_dlpack(x).shape == (3, 5)


def test_an_index_is_checked_against_the_true_size():
    table = floats(5)
    with flow.engine.use_executor("padded"):
        assert_close(table[ids(4, 3) + 1], table.numpy()[ids(4, 3).numpy() + 1])
        with pytest.raises(IndexError, match="Index 5 is out of bounds"):
            table[flow.tensor([1, 4, 0]) + 1].tolist()


@pytest.mark.usefixtures("without_numpy")
def test_an_op_without_a_rule_keeps_its_exact_size_and_its_neighbours_do_not():
    def step(length):
        x = floats(length, 4)
        got = flow.fft.rfft(x.tanh().softmax(0), dim=0).abs().exp().sum(0)
        want = np.exp(np.tanh(x.numpy()))
        assert_close(got, np.exp(abs(np.fft.rfft(want / want.sum(0), axis=0))).sum(0))

    for length in (20, 24, 22, 28):
        step(length)
    with Spent() as spent:
        step(26)
    assert (spent.compiles, spent.op_by_op_ops + spent.fused_ops) == (1, 6)


@pytest.mark.parametrize("pieces", [1, 2])
def test_a_graph_serves_many_sizes(pieces):
    def loss_of(model, tokens):
        return model(tokens)[:, -1].square().mean() / tokens.shape[1] + model(tokens).mean()

    class Train(nn.Graph):
        def __init__(self, model, optimizer):
            super().__init__()
            self.model = model
            self.add_optimizer(optimizer)
            self.config.set_gradient_accumulation_steps(pieces)

        def build(self, tokens):
            (loss := loss_of(self.model, tokens)).backward()
            return loss

    models = []
    for _ in range(2):
        flow.manual_seed(0)
        models.append(nn.Sequential(nn.Embedding(9, 4), nn.LayerNorm(4), nn.Linear(4, 3)))
    optimizers = [flow.optim.SGD(model.parameters(), lr=0.1) for model in models]
    graph = Train(models[0], optimizers[0])
    with Spent() as spent:
        losses = [graph(ids(9, 6, length)).mean().item() for length in range(17, 32)]
    assert (spent.compiles, spent.padded_launches) == (2, 14)
    for length, loss in zip(range(17, 32), losses):
        optimizers[1].zero_grad()
        (expected := loss_of(models[1], ids(9, 6, length))).backward()
        optimizers[1].step()
        assert_close(loss, expected.item())


def test_gates_whose_bound_does_not_divide_and_empty_results_can_be_padded():
    cell, x = nn.GRUCell(2, 3), floats(4, 2)

    def gradient(executor):
        with flow.engine.use_executor(executor):
            assert floats(2, 3, 4).diagonal(9, 0, 1).clone().tolist() == [[]] * 4
            assert floats(2, 3).topk(0, 0).values.tolist() == []
            return flow.autograd.grad(cell(x).sum(), cell.weight_ih)[0].tolist()

    assert_close(gradient("padded"), gradient("numpy"))
