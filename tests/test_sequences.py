"""What rows cannot say about recurrent layers and transformers: state, randomness and compiles."""

import copy
import pickle

import pytest
import torch

import oneflow as flow
from oneflow.nn.utils import rnn
from support import Spent, Train, assert_close, assert_same_state, train_step

nn = flow.nn

MODELS = [
    ("LSTM", (30, 40, 2), {"bidirectional": True, "proj_size": 20, "batch_first": True}),
    ("RNN", (30, 40, 2, "relu", False), {"dropout": 0.5}),
    ("GRUCell", (30, 40, False), {}),
    ("RNNCell", (30, 40), {"nonlinearity": "relu"}),
    ("MultiheadAttention", (64, 2), {"kdim": 20, "add_bias_kv": True}),
    ("Transformer", (64, 2, 1, 2, 64), {}),
]


@pytest.mark.parametrize("name, args, options", MODELS)
def test_parameters_have_pytorchs_names_order_and_spread(name, args, options):
    torch.manual_seed(0)
    ours, theirs = (getattr(each.nn, name)(*args, **options) for each in (flow, torch))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for mine, other in zip(ours.parameters(), theirs.parameters()):
        assert mine.shape == other.shape
        assert mine.norm().item() == pytest.approx(other.norm().item(), 4 / mine.numel() ** 0.5)
    if "Transformer" not in name and "Attention" not in name:
        assert repr(ours) == repr(theirs)
    assert_same_state(pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours))


def test_all_weights_are_the_parameters_by_layer_and_direction():
    model = nn.GRU(2, 3, 2, bidirectional=True)
    model.flatten_parameters()
    assert [len(group) for group in model.all_weights] == [4] * 4
    assert model.all_weights[3][1] is model.weight_hh_l1_reverse


def test_dropout_with_one_layer_warns():
    with pytest.warns(UserWarning, match="between layers"):
        nn.LSTM(2, 3, dropout=0.5)


def test_attention_returns_the_weights_that_it_used_after_dropout():
    attention, x = nn.MultiheadAttention(2, 1, dropout=0.5, bias=False), flow.randn(9, 2)
    output, weights = attention(x, x, x)
    assert 0.3 < (weights == 0).float().mean().item() < 0.7
    assert_close(output, attention.out_proj(weights @ x @ attention.in_proj_weight[4:].T))


def test_is_causal_needs_no_mask_and_leaves_extra_keys_visible():
    attention, x = nn.MultiheadAttention(4, 2, add_bias_kv=True), flow.randn(3, 4)
    mask = nn.Transformer.generate_square_subsequent_mask(3)
    assert_close(attention(x, x, x, is_causal=True)[1], attention(x, x, x, attn_mask=mask)[1])


def test_a_packed_sequence_unpacks_converts_and_pickles():
    packed = rnn.pack_sequence([flow.ones(1), flow.ones(2)], enforce_sorted=False)
    data, batch_sizes, *orders = pickle.loads(pickle.dumps(packed)).long()
    assert (data.dtype, batch_sizes.tolist()) == (flow.int64, [2, 1])
    assert [order.tolist() for order in orders] == [[1, 0], [1, 0]]
    assert packed.float() is packed.cpu() is packed
    assert rnn.PackedSequence(packed[:2]).data is packed[0]


def test_other_lengths_compile_nothing():
    model, x = nn.RNN(2, 3), flow.randn(4, 3, 2)

    def run(lengths):
        with flow.engine.use_executor("fused"), Spent() as spent:
            model(rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))[1].tolist()
        return spent.traces, spent.compiles

    flow.engine.synchronize()
    run([4, 1, 3])
    assert run([2, 2, 4]) == (0, 0)


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        flow.manual_seed(1)
        self.lstm = nn.LSTM(2, 3, batch_first=True)

    def forward(self, x):
        return self.lstm(x)[0][:, -1]


def test_an_lstm_trains_in_a_graph_with_accumulation_as_it_does_eagerly():
    eager, graphed = Reader(), Reader()
    optimizer = flow.optim.SGD(eager.parameters(), lr=0.5)
    graph = Train(graphed, flow.optim.SGD(graphed.parameters(), lr=0.5), pieces=2)
    for _ in range(3):
        x, y = flow.randn(4, 5, 2), flow.randint(3, (4,))
        train_step(eager, optimizer, x, y)
        graph(x, y)
    assert_same_state(eager, graphed)
