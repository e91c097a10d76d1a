"""Four ranks: meshes of two dimensions, and a small GPT on them."""

import itertools
import random

import pytest
from on_ranks.common import ALL, RANK, S0, S1, S2, B, P, normal, spread, whole

import oneflow as flow
from support import assert_close

nn, F = flow.nn, flow.nn.functional
MESH = flow.placement("cpu", [[0, 1], [2, 3]])
TOP, BOTTOM = flow.placement("cpu", [[0], [1]]), flow.placement("cpu", [[2], [3]])
VOCABULARY, WIDTH, HEADS, TOKENS = 11, 16, 4, 6


def test_to_global_between_meshes_and_subsets():
    placements = [MESH, MESH, ALL, BOTTOM, flow.placement("cpu", [3, 0, 1])]
    places = [
        (placement, sbp)
        for placement in placements
        for sbp in itertools.product([S0, S1, B, P], repeat=placement.ranks.ndim)
    ]
    x = start = spread(normal(7, 5).requires_grad_(), S0)
    for placement, sbp in random.Random(0).sample(places, 20):
        x = x.to_global(placement, sbp)
        assert_close(x.to_local().to_global(placement, sbp).detach().to_global(ALL, B), start)
    (x * x).sum().backward()
    assert_close(start.grad, 2 * normal(7, 5), 1e-4)


@pytest.mark.parametrize(
    "placement, sbp, rows",
    [(ALL, S0, [[0, 1], [2, 3], [4], [5]]), (MESH, (S0, S0), [[0, 1], [2], [3, 4], [5]])],
)
def test_uneven_pieces_are_oneflows(placement, sbp, rows):
    x = flow.arange(6, placement=placement, sbp=sbp)
    assert ((x + 1).to_local() - 1).tolist() == rows[RANK]
    assert x.cumsum(0).tolist() == [0, 1, 3, 6, 10, 15]


@pytest.mark.parametrize(
    "a, b, expected",
    [((S0, B), (B, S1), (S0, S1)), ((S0, S1), (B, S0), (S0, P)), ((S1, P), (S0, B), (P, P))],
)
def test_rules_apply_per_mesh_axis(a, b, expected):
    product = spread(normal(5, 7), a, MESH) @ spread(normal(7, 3), b, MESH)
    assert product.sbp == expected
    assert_close(product.mean(0), (normal(5, 7) @ normal(7, 3)).mean(0), 1e-4)


@pytest.mark.parametrize("sbp", [(S0, B), (B, S0)])
def test_the_padding_of_uneven_indices_is_not_scattered(sbp):
    ids = spread(flow.tensor([[1], [2], [2]]), sbp, MESH)
    table = spread(flow.ones(3, 1).requires_grad_(), (B, B), MESH)
    (F.embedding(ids, table) + 1).square().sum().backward()
    assert table.grad.tolist() == [[0], [4], [8]]
    lowest = spread(flow.full((3, 1), -9.0), (B, B), MESH)
    assert lowest.scatter_reduce(0, ids, -ids.float(), "amax").tolist() == [[-9], [-1], [-2]]


@pytest.mark.parametrize(
    "op", [lambda x, w: F.conv1d(x, w, padding=1), lambda x, _: flow.fft.ifft(x, 5, 1).abs()]
)
def test_ops_move_elements_along_split_dims(op):
    local, weight = normal(2, 4, 5).requires_grad_(), normal(2, 4, 2)
    x = spread(local, (S2, S1), MESH)
    result, expected = op(x, spread(weight, (B, B), MESH)), op(local, weight)
    assert_close(result, expected, 1e-4)
    result.square().sum().backward()
    expected.square().sum().backward()
    assert_close(x.grad, local.grad, 1e-4)


@pytest.mark.parametrize("micro_batches", [1, 2])
def test_an_embedding_trains_on_uneven_batches(micro_batches):
    layer = nn.Embedding.from_pretrained(flow.ones(3, 1), freeze=False).to_global(MESH, (B, B))

    class Step(nn.Graph):
        def __init__(self):
            super().__init__()
            self.layer = layer
            self.add_optimizer(flow.optim.SGD(layer.parameters(), lr=1))
            self.config.set_gradient_accumulation_steps(micro_batches)

        def build(self, ids):
            (loss := self.layer(ids).sum()).backward()
            return loss

    Step()(spread(flow.tensor([1, 2, 2] * micro_batches), (S0, B), MESH))
    assert layer.weight.tolist() == [[1], [0], [-1]]


def summed(x):
    """After a layer whose rows are split: the ranks of one batch add up their results."""
    return x.to_global(sbp=(S0, B)) if x.is_global else x


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        x = x.to_global(self.up.weight.placement) if x.is_global else x
        heads = self.qkv(self.norm1(x)).view(len(x), TOKENS, HEADS, -1).transpose(1, 2)
        mixed = F.scaled_dot_product_attention(*heads.chunk(3, -1), is_causal=True)
        assert x.is_local or mixed.sbp == (S0, S1)
        x = x + summed(self.mix(mixed.transpose(1, 2).flatten(2)))
        return x + summed(self.down(F.gelu(self.up(self.norm2(x)))))


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        flow.manual_seed(0)
        self.front = nn.ModuleDict({"words": nn.Embedding(VOCABULARY, WIDTH), "block": Block()})
        self.back = nn.ModuleDict({"block": Block(), "words": nn.Linear(WIDTH, VOCABULARY)})

    def forward(self, ids):
        return self.back.words(self.back.block(self.front.block(summed(self.front.words(ids)))))

    def spread(self, *placements):
        for half, placement in zip((self.front, self.back), placements):
            half.to_global(placement, (B, B))
            for layer in (half.words, half.block.qkv, half.block.up):
                layer.to_global(sbp=(B, S0))
            for layer in (half.block.mix, half.block.down):
                layer.weight.data = layer.weight.to_global(sbp=(B, S1))
        return self


class Train(nn.Graph):
    def __init__(self, model, zero, amp):
        super().__init__()
        self.model = model
        group = {"params": model.parameters(), "clip_grad_max_norm": 1.0}
        self.add_optimizer(flow.optim.AdamW([group], 0.02, eps=1e-2, weight_decay=0.1))
        self.config.set_gradient_accumulation_steps(2)
        self.config.enable_zero(stage=zero, shard_min_size=8)
        self.config.enable_amp(amp, dtype=flow.bfloat16)

    def build(self, ids, labels):
        logits = self.model(ids)
        assert logits.is_local or logits.sbp == (S0, S2)
        loss = F.cross_entropy(logits.flatten(0, 1), labels.flatten())
        loss.backward()
        return loss


@pytest.mark.parametrize(
    "placements, zero, amp", [((MESH, MESH), 2, False), ((TOP, BOTTOM), 3, True)]
)
def test_a_gpt_trains_as_in_one_process(placements, zero, amp):
    model, local = GPT().spread(*placements), GPT()
    graph, reference, tolerance = (
        Train(model, zero, amp),
        Train(local, zero, amp),
        2e-2 if amp else 1e-4,
    )
    for step in range(3):
        ids = (flow.arange(8 * TOKENS).view(8, TOKENS) * (step + 2)) % VOCABULARY
        batch = ids, (ids * 3 + 1) % VOCABULARY
        losses = graph(*[spread(x, (S0, B), placement) for x, placement in zip(batch, placements)])
        assert_close(whole(losses).mean(), reference(*batch).mean(), tolerance)
    for parameter, expected in zip(model.parameters(), local.parameters()):
        assert_close(whole(parameter), expected, tolerance)
