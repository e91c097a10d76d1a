"""Exported Graphs: folders, open sizes and runtime state dicts."""

import json
import math

import numpy as np
import pytest

import oneflow as flow
from support import Train, as_graph, assert_close, batch, classifier, run_script, through_a_file

nn, F, Dim = flow.nn, flow.nn.functional, flow.serialization.Dim
BATCH, LENGTH = Dim("batch", 9), Dim("length", 32)


def called(model, *inputs, **options):
    graph = as_graph(model, model=model) if isinstance(model, nn.Module) else as_graph(model)
    graph(*inputs, **options)
    return graph


def exported(graph, folder, *dynamic_shapes):
    flow.save(graph, folder, dynamic_shapes=dynamic_shapes or None)
    return flow.load(folder)


def cnn():
    first = nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    last = nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*first, *last, nn.Dropout(), nn.Linear(8, 2)).eval()


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.qkv, self.norm = nn.Embedding(11, 8), nn.Linear(8, 24), nn.LayerNorm(8)
        self.positions = nn.Parameter(flow.randn(32, 8))
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()

    def forward(self, ids):
        count, length = ids.shape
        x = self.norm(self.words(ids) + self.positions[:length])
        q, k, v = self.qkv(x).view(count, length, 3, 2, 4).permute(2, 0, 3, 1, 4)
        hidden = flow.arange(length)[:, None] < flow.arange(length)
        scores = (q @ k.transpose(-1, -2)).masked_fill(hidden, -math.inf) / math.sqrt(length)
        mixed = scores.softmax(-1) @ v + F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = self.layer(mixed.transpose(1, 2).reshape(count, -1, 8))
        return {"last": x[:, -1], "flat": x.reshape(count * length, 8), "mean": x.sum(1) / length}


def test_a_folder_gives_the_graph_back(tmp_path):
    model, x = cnn(), flow.randn(2, 3, 12, 12)
    loaded = exported(called(model, x), tmp_path / "new")
    assert_close(loaded(x + 1), model(x + 1))
    assert loaded.weights["model.0.weight"].tolist() == model[0].weight.tolist()
    with pytest.raises(RuntimeError, match=r"takes \(float32\[2, 3, 12, 12\]\), but got .*\[1, 3"):
        loaded(x[:1])
    with pytest.raises(RuntimeError, match=r"but got \(float64"):
        loaded(x.double())


def test_the_last_call_decides_and_nests_are_kept(tmp_path):
    def build(pair, scale, *, extra, unused):
        return {"b": [pair[0] * scale, None], 1: (extra["x"] - pair[1], "text"), "same": pair[0]}

    x, y = flow.ones(2), flow.arange(2)
    graph = called(build, (x, y), 3, unused=y, extra={"x": x})
    graph((x, y), 4, extra={"x": x}, unused=y)
    graph((x, y), 3, unused=y, extra={"x": x})
    loaded = exported(graph, tmp_path)
    result = loaded((x, y), 3, extra={"x": 5 * x}, unused=y)
    lists = flow.framework.args_tree.ArgsTree(result).map_leaf(lambda x: np.array(x).tolist())
    assert lists == {"b": [[3, 3], None], 1: ([5, 4], "text"), "same": [1, 1]}
    with pytest.raises(RuntimeError, match=r"takes .*, 3, extra.* but got .*, 4, extra"):
        loaded((x, y), 4, extra={"x": x}, unused=y)


def test_open_sizes_in_a_cnn(tmp_path):
    model, sides = cnn(), [Dim(name, 64, min=8, step=4) for name in ("height", "width")]
    graph = called(model, flow.randn(2, 3, 12, 12))
    loaded = exported(graph, tmp_path, {0: BATCH, 2: sides[0], -1: sides[1]})
    for shape in [(1, 3, 8, 64), (7, 3, 36, 20)]:
        assert_close(loaded(x := flow.randn(shape)), model(x))
    for shape in [(10, 3, 8, 8), (1, 3, 10, 8)]:
        with pytest.raises(RuntimeError, match=r"takes \(float32\[batch, 3"):
            loaded(flow.randn(shape))


def test_open_sizes_in_a_transformer_and_its_check(tmp_path):
    model = Decoder()
    loaded = exported(called(model, flow.randint(11, (2, 5))), tmp_path, {0: BATCH, 1: LENGTH})
    for shape in [(1, 1), (8, 23), (3, 32)]:
        found, wanted = loaded(ids := flow.randint(11, shape)), model(ids)
        for name in wanted:
            assert_close(found[name], wanted[name])
    with pytest.raises(IndexError, match="id 11 is out of range for 11"):
        loaded(ids * 0 + 11)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: x[: len(x) // 3 + 1],
        lambda x: flow.cat([x, x[1:]]) + flow.arange(2 * len(x) - 1),
        lambda x: flow.ones(len(x), len(x)).tril().flatten() * len(x) ** -0.5,
    ],
)
def test_numbers_that_python_computes_from_a_size(tmp_path, build):
    loaded = exported(called(build, flow.ones(5)), tmp_path, {0: Dim("n", 100, min=4)})
    for size in (4, 47, 99):
        assert_close(loaded(x := flow.randn(size)), build(x))


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda x: x + 1 if len(x) < 30 else x.exp(), "something else at the sizes"),
        (lambda x: x.exp() if len(x) == 1 else x + 1, r"the sizes \{'length': 1\}"),
        (lambda x: x * min(len(x), 7), "not by a simple formula"),
        (lambda x: x + flow.tensor(np.arange(len(x)) ** 2), "length cannot be left open"),
    ],
)
def test_a_size_that_changes_the_program_is_refused(tmp_path, build, message):
    with pytest.raises(RuntimeError, match=message):
        exported(called(build, flow.ones(5)), tmp_path / "new", {0: LENGTH})
    assert not (tmp_path / "new").exists()


def test_what_cannot_be_exported(tmp_path):
    model, (x, y), total = classifier(), batch(0), flow.zeros(8, 6)
    (training := Train(model, flow.optim.SGD(model.parameters())))(x, y)
    for graph, message in [
        (nn.Graph(), "must be called first"),
        (training, "has an optimizer"),
        (called(nn.Dropout(), x), "draws random numbers"),
        (called(total.add_, x), "also writes to"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            flow.save(graph, tmp_path)
    with pytest.raises(ValueError, match="for each of the Graph's 1 input"):
        exported(called(model, x), tmp_path, None, None)
    with pytest.raises(ValueError, match=r"has 2: .* of shape \(8, 6\)"):
        exported(called(model, x), tmp_path, {2: BATCH})


def test_a_damaged_or_newer_folder_is_refused(tmp_path):
    exported(called(classifier(), batch(0)[0]), tmp_path)
    with pytest.raises(RuntimeError, match="is code, and weights_only"):
        flow.load(tmp_path, weights_only=True)
    (tmp_path / "program.jax").write_bytes(b"other")
    with pytest.raises(RuntimeError, match=r"program\.jax is damaged"):
        flow.load(tmp_path)
    (tmp_path / "graph.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(RuntimeError, match="its format is 2"):
        flow.load(tmp_path)


def test_mixed_precision_and_a_graph_from_a_gpu(tmp_path, like_a_gpu):
    model, x = cnn().cuda(), flow.randn(2, 3, 12, 12)
    graph = as_graph(model, model=model)
    graph.config.enable_amp(True, dtype=flow.bfloat16)
    wanted, loaded = graph(x.cuda()), exported(graph, tmp_path)
    assert_close(loaded(x), wanted, 0.02)
    assert loaded.to("cuda")(x.cuda()).is_cuda


@pytest.mark.slow
def test_jax_alone_runs_it(tmp_path):
    model, x = cnn(), flow.ones(3, 3, 12, 12)
    flow.save(called(model, x[:2]), tmp_path, dynamic_shapes=[{0: BATCH}])
    script = f"""
        import sys, jax, safetensors.numpy
        program = jax.export.deserialize(bytearray(open("{tmp_path}/program.jax", "rb").read()))
        weights = safetensors.numpy.load_file("{tmp_path}/weights.safetensors")
        (y,), fault = program.call(weights, jax.numpy.ones((3, 3, 12, 12)))
        assert "ofjax" not in sys.modules and program.platforms == ("cpu", "cuda")
        print(y.tolist())
    """
    assert_close(json.loads(run_script(script)), model(x))


class Infer(nn.Graph):
    def __init__(self, model):
        super().__init__()
        self.model, self.recordings = model, 0

    def build(self, x):
        self.recordings += 1
        return self.model(x) + flow.tensor([len(x), 0.0, 1.0])


def test_a_runtime_state_runs_without_build():
    graph, x = Infer(classifier()), batch(0)[0]
    wanted = graph(x), graph(x[:3])
    bare, own = nn.Graph(), Infer(classifier())
    bare.load_runtime_state_dict(through_a_file(graph.runtime_state_dict(with_eager=True)))
    own.load_runtime_state_dict(state := through_a_file(graph.runtime_state_dict()))
    for loaded in (bare, own):
        assert_close(loaded(x), wanted[0])
        assert_close(loaded(x[:3]), wanted[1])
    assert own.is_compiled and own.recordings == 0
    nn.init.zeros_(own.model[3].weight)
    assert_close(own(x)[0], own.model[3].bias + flow.tensor([8, 0, 1]))
    assert (own(x[:1]).shape, own.recordings) == ((1, 3), 1)
    with pytest.raises(RuntimeError, match=r"takes .*3, 6.* or .*8, 6.* but got .*1, 6"):
        bare(x[:1])
    with pytest.raises(RuntimeError, match=r"'model\.0\.bias'.*with_eager=True"):
        nn.Graph().load_runtime_state_dict(state)
    with pytest.raises(RuntimeError, match=r"'model\.3\.weight' differs"):
        own.load_runtime_state_dict(graph.runtime_state_dict(with_eager=True))
    with pytest.raises(RuntimeError, match="OneFlow wrote"):
        own.load_runtime_state_dict({"exe_plan": b""})


def test_a_runtime_state_moves_to_another_device(cuda):
    graph, x, moved = Infer(classifier()), batch(0)[0], nn.Graph()
    wanted, state = graph(x), graph.runtime_state_dict(with_eager=True)
    moved.load_runtime_state_dict(nn.Graph.runtime_state_dict_to(state, "cuda"))
    assert moved(x).is_cuda
    assert_close(moved(x), wanted)


def test_a_graph_shares_anothers_weights():
    base, second, x = Infer(classifier()), Infer(nn.Linear(6, 3)), batch(0)[0]
    base.enable_shared()
    base(x)
    second.share_from(base)
    assert_close(second(x[:2]), base(x[:2]))
    first, other = nn.Graph(), nn.Graph()
    first.load_runtime_state_dict(base.runtime_state_dict(with_eager=True))
    other.share_from(first)
    other.load_runtime_state_dict(second.runtime_state_dict())
    assert_close(other(x[:2]), base(x[:2]))


@pytest.mark.parametrize(
    "build, most",
    [
        (lambda x: x.flatten()[:3000] * 2, 64),
        (lambda x: x * (2 if x.shape == (5, 29) else 3), 64),
        (lambda x: x / min(x.shape), 4),
    ],
)
def test_the_corners_and_the_example_are_tried(tmp_path, build, most):
    with pytest.raises(RuntimeError, match=r"something else|simple formula"):
        exported(called(build, flow.ones(5, 29)), tmp_path, {0: Dim("h", most), 1: Dim("w", most)})


def test_it_is_what_the_graph_did_and_not_what_the_model_does_now(tmp_path):
    model, x = nn.Sequential(nn.Linear(2, 2), nn.LeakyReLU(0.25)), flow.randn(8, 2)
    with flow.autocast("cpu"):
        wanted = (graph := called(model, x))(x)
    assert exported(graph, tmp_path, {0: BATCH})(x).dtype == flow.bfloat16
    model[1].negative_slope = 9.0
    assert exported(graph, tmp_path)(x).tolist() == wanted.tolist()


def test_a_runtime_state_keeps_loaded_programs_and_knows_a_view():
    model, x, bare = nn.Linear(6, 3), batch(0)[0], nn.Graph()
    model.weight = nn.Parameter(flow.randn(6, 3).t())
    first, second = Infer(model), Infer(model)
    wanted = first(x)
    with pytest.raises(RuntimeError, match=r"has 'model\.weight\.base"):
        Infer(nn.Linear(6, 3)).load_runtime_state_dict(first.runtime_state_dict())
    second.load_runtime_state_dict(first.runtime_state_dict())
    shorter = second(x[:2])
    bare.load_runtime_state_dict(second.runtime_state_dict(with_eager=True))
    assert_close(bare(x), wanted)
    assert_close(bare(x[:2]), shorter)
