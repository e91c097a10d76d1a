"""The mock's `torch.nn` and `torch.utils.data` beside PyTorch's, where the op rows do not reach."""

import collections
import inspect
import pickle
from math import inf

import numpy as np
import pytest
import torch

import oneflow as flow
from ofjax.mock_torch import dialect  # noqa: F401  It registers the forms of Module's methods.
from ofjax.mock_torch.modules import module_named

mocked = module_named("torch")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

Point = collections.namedtuple("Point", "x y")


def wave(torch, *shape):
    return (torch.arange(float(np.prod(shape))) * 1.3).sin().reshape(shape)


def plain(item):
    """Tensors as their dtype's name and their numbers, within the same containers."""
    if isinstance(item, flow.Tensor | torch.Tensor):
        numbers = np.array(item.tolist(), float).round(4) + 0.0
        return str(item.dtype).partition(".")[2], str(numbers.tolist())
    if isinstance(item, tuple | list):
        return type(item).__name__, [plain(each) for each in item]
    if isinstance(item, collections.abc.Mapping):
        return type(item).__name__, [(key, plain(each)) for key, each in item.items()]
    return item


def assert_agree(program):
    assert plain(program(mocked)) == plain(program(torch))


def positional(function):
    """The positional parameters with their defaults, or None if the signature does not say."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return None
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return None
    listed = [each for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    return [(p.name, getattr(p.default, "__name__", p.default)) for p in listed]


# Those that differ and mean the same: a synonym, a falsy default, or one where PyTorch has none.
HARMLESS = """ConstantPad1d ConstantPad2d ConstantPad3d Hardtanh PixelShuffle affine_grid leaky_relu
    normalize pad DataLoader SequentialSampler random_split""".split()  # noqa: SIM905


@pytest.mark.parametrize("path", ["nn", "nn.functional", "nn.init", "nn.utils", "utils.data"])
def test_positional_arguments_and_defaults_are_pytorchs(path):
    ours, theirs = (eval(f"torch.{path}", {"torch": each}) for each in (mocked, torch))
    different = []
    for name in set(dir(ours)) & set(dir(theirs)) - set(HARMLESS):
        if not name.startswith("_") and callable(getattr(theirs, name)):
            own, wanted = positional(getattr(ours, name)), positional(getattr(theirs, name))
            if own and wanted and own[: len(wanted)] != wanted:
                different.append(name)
    assert different == []


LAYERS = """Linear(30, 40)
Bilinear(20, 10, 5)
Embedding(30, 20, -1)
EmbeddingBag(30, 20)
Conv1d(20, 30, 3, padding="same", padding_mode="reflect")
Conv2d(20, 30, (3, 2), padding=(1, 2), groups=2, bias=False)
ConvTranspose2d(20, 30, 3, 2)
BatchNorm2d(3)
BatchNorm1d(3, affine=False, track_running_stats=False)
SyncBatchNorm(3)
InstanceNorm2d(3, track_running_stats=True)
GroupNorm(2, 4)
LayerNorm(3, bias=False)
RMSNorm(3)
PReLU(3)
MaxPool1d(2)
MaxPool2d(3, 2, 1)
AvgPool1d(2)
AvgPool2d(2)
LPPool2d(2, 3)
MaxUnpool2d(2)
AdaptiveAvgPool2d(1)
Upsample(scale_factor=2)
UpsamplingBilinear2d(3)
PixelShuffle(2)
Unfold(2)
ZeroPad1d(1)
Dropout(0.1)
LeakyReLU()
LSTM(20, 30, 2, proj_size=10, bidirectional=True)
RNN(20, 30, 1, "relu")
GRUCell(20, 30)
MultiheadAttention(20, 2)
MultiheadAttention(20, 2, add_bias_kv=True, kdim=30)
TransformerEncoderLayer(20, 2, 30)
Transformer(20, 2, 1, 1, 30)
CrossEntropyLoss(None, False, 3)
BCEWithLogitsLoss(pos_weight=torch.ones(2))""".splitlines()


@pytest.mark.parametrize("layer", LAYERS)
def test_a_new_layer_has_pytorchs_attributes_and_state(layer):
    torch.manual_seed(0)
    ours, theirs = (eval(f"torch.nn.{layer}", {"torch": each}) for each in (mocked, torch))
    state = ours.state_dict()
    for name, value in vars(theirs).items():
        is_public = not name.startswith("_") or name == "_reversed_padding_repeated_twice"
        if is_public and not callable(value) and name not in ("name", "activation_relu_or_gelu"):
            assert np.array_equal(getattr(ours, name), value), name
    for name in ("weight", "bias"):
        assert (getattr(ours, name, 0) is None) == (getattr(theirs, name, 0) is None), name
    assert list(state) == list(theirs.state_dict())
    for name, wanted in theirs.state_dict().items():
        got = np.array(state[name].tolist())
        assert got.shape == wanted.shape
        if wanted.numel() >= 400 or len(wanted.unique()) == 1:
            size = wanted.double().square().mean().sqrt().item()
            assert np.sqrt(np.square(got).mean()) == pytest.approx(size, rel=0.15), name


CALLS = """F.max_pool1d(wave(1, 5), 2, 2, 0, 1, True)
F.softmax(wave(2, 3), 1, 3, torch.float64)
F.gumbel_softmax(wave(2, 4, 3), 1.0, True).sum(-1)
F.normalize(wave(2, 3, 2) * 1e-8, 1, (1, 2))
F.normalize(wave(2, 3) * 1e-8)
F.cosine_similarity(wave(2, 3) * 1e-5, wave(2, 3) * 1e-5)
F.rms_norm(wave(2, 2) * 1e-3, (2,))
nn.RMSNorm(2)(wave(2, 2) * 1e-3)
F.kl_div(torch.tensor([-inf, 1.0, 1.0]), torch.tensor([0.0, -1.0, 0.5]), None, False)
F.cross_entropy(wave(2, 3), torch.tensor([0, 1]), None, False, 1)
F.mse_loss(wave(3), wave(3) * 2, weight=wave(3) + 2)
F.l1_loss(wave(3), wave(3) * 2, None, None, "sum", wave(3) + 2)
nn.L1Loss(None, False)(wave(3), wave(3) * 2)
F.grid_sample(wave(1, 1, 2, 2), torch.zeros(1, 1, 1, 2), "nearest", align_corners=True)
F.interpolate(wave(1, 1, 3, 3), None, (1.2, 2), "bilinear")
F.interpolate(wave(1, 1, 3, 3), None, 1.2, "bicubic")
nn.Upsample(None, 1.2)(wave(1, 1, 4))
F.interpolate((wave(1, 1, 6, 8) * 99 + 120).byte(), (3, 4), mode="bilinear", antialias=True)
nn.InstanceNorm1d(2, track_running_stats=True).eval()(wave(1, 2, 3))
nn.Embedding(2, 1, _weight=wave(2, 1), _freeze=True).weight.requires_grad
nn.Embedding.from_pretrained(wave(2, 1), False, 1).padding_idx
list(nn.ParameterDict({"b": wave(1), "a": wave(1)}))
nn.init.dirac_(torch.empty(6, 2, 3, 2), 2)
nn.init._calculate_correct_fan(wave(2, 3, 4), "FAN_OUT")
nn.init.constant(torch.empty(2), 3)
nn.utils.rnn.pack_sequence([wave(1), wave(2)], False).double()
nn.utils.rnn.pad_packed_sequence(nn.utils.rnn.pack_sequence([wave(2), wave(1)]))
isinstance(nn.GRU(1, 1)(nn.utils.rnn.pack_sequence([wave(2, 1)]))[0], tuple)
nn.Sequential(nn.BatchNorm1d(1)).state_dict()._metadata
data.default_collate([OrderedDict(a=1, b=("x", Point(1.0, 2))), OrderedDict(a=2, b=("y", Point(3.0, 4)))])
data.default_convert(OrderedDict(a=np.ones(2), b=["x"]))
list(data.DataLoader([UserDict(a=1), UserDict(a=2)], 2))
list(data.DataLoader(data.TensorDataset(wave(3)), 2))"""  # noqa: E501


@pytest.mark.parametrize("call", CALLS.splitlines())
def test_a_call_means_what_it_does_in_pytorch(call):
    def program(torch):
        names = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "data": torch.utils.data}
        others = {"np": np, "inf": inf, "Point": Point, **vars(collections)}
        return eval(call, others | names | {"wave": lambda *shape: wave(torch, *shape)})

    assert_agree(program)


@pytest.mark.parametrize("padding", [[False, True, True], [True, False, False]])
@pytest.mark.parametrize("is_recorded", [False, True])
def test_the_encoder_gives_zeros_where_pytorch_skips_padding(padding, is_recorded):
    def program(torch):
        layer = torch.nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)
        encoder = torch.nn.TransformerEncoder(layer, 1).eval().requires_grad_(is_recorded)
        mask = torch.tensor([[False] * 3, padding])
        return encoder(wave(torch, 2, 3, 4), src_key_padding_mask=mask) == 0

    assert_agree(program)


def test_state_dicts_and_zero_grad_follow_the_calling_code():
    program = (
        "layer.zero_grad(); result = layer.state_dict()['bias'] is layer.bias, layer.bias.grad"
    )
    results = []
    for framework in (mocked, flow):
        layer = flow.nn.Linear(1, 1)
        layer(flow.ones(1)).backward()
        exec(program, names := {"framework": framework, "layer": layer})
        results.append((names["result"][0], names["result"][1] is None))
    assert results == [(False, True), (True, False)]


def test_clipping_takes_pytorchs_arguments():
    weight = flow.nn.Parameter(flow.ones(1))
    weight.grad = flow.tensor([inf])
    with pytest.raises(RuntimeError, match="is inf"):
        mocked.nn.utils.clip_grad_norm_(weight, 1.0, 2.0, True, foreach=True)
    mocked.nn.utils.clip_grad_value_(weight, 3.0, foreach=False)
    assert weight.grad.item() == 3


@pytest.mark.parametrize(
    "name", ["uniform_", "trunc_normal_", "xavier_normal_", "kaiming_uniform_", "orthogonal_"]
)
def test_an_initialiser_draws_from_its_generator(name):
    draws = [
        getattr(mocked.nn.init, name)(
            flow.empty(2, 2), generator=flow.Generator().manual_seed(seed)
        )
        for seed in (1, 1, 2)
    ]
    assert draws[0].tolist() == draws[1].tolist() != draws[2].tolist()


def test_a_loader_and_a_packed_sequence_can_be_pickled():
    loader = pickle.loads(pickle.dumps(mocked.utils.data.DataLoader([1, 2], 2)))
    packed = pickle.loads(pickle.dumps(mocked.nn.utils.rnn.pack_sequence(list(loader))))
    assert packed.data.tolist() == [1, 2]
