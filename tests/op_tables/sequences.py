from dataclasses import replace
from functools import partial
from math import inf, nan

from harness import OMITTED, Case, DType, Refused, floats, ints, layer, tensors, typed

FLAG = [OMITTED, True]
SIZES = {"input_size": 2, "hidden_size": 3}
STEPS = floats((4, 3, 2))
RAGGED = tuple(floats((3, 2), (3, 2), (1, 2)))


def packed_layer(name, flow, x, lengths, hx=None, **options):
    is_sorted = list(lengths) == sorted(lengths, reverse=True)
    packed = flow.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=is_sorted)
    called = layer(name).op(flow, packed, hx, **SIZES, **options)
    output, last = called.result[0]
    return replace(called, result=[fields(output), last])


def fields(packed):
    return packed.data, packed.batch_sizes, packed.sorted_indices, packed.unsorted_indices


def pack_padded(flow, x, lengths, **options):
    return fields(flow.nn.utils.rnn.pack_padded_sequence(x, lengths, **options))


def repadded(flow, x, lengths, enforce_sorted=True, **options):
    packed = flow.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=enforce_sorted)
    return flow.nn.utils.rnn.pad_packed_sequence(packed, **options)


def with_float_lengths(torch, *args, **options):
    padded, lengths = repadded(torch, *args, **options)
    return padded, lengths.float()


def by_hand(flow, data, batch_sizes, order=None):
    order = None if order is None else flow.tensor(order)
    packed = flow.nn.utils.rnn.PackedSequence(data, flow.tensor(batch_sizes), order)
    return fields(packed.double()), flow.nn.utils.rnn.pad_packed_sequence(packed)[0]


def unpad(flow, x, lengths, **options):
    # PyTorch transposes its argument in place.
    return flow.nn.utils.rnn.unpad_sequence(x.clone(), flow.tensor(lengths), **options)


def pack(flow, sequences, **options):
    return fields(flow.nn.utils.rnn.pack_sequence(sequences, **options))


def unpack(flow, sequences):
    return flow.nn.utils.rnn.unpack_sequence(
        flow.nn.utils.rnn.pack_sequence(sequences, enforce_sorted=False)
    )


def bad_layer(error, pattern, name, *inputs, **options):
    return Refused(error, pattern, layer(name).op, *inputs, name=f"nn.{name}", **SIZES | options)


def utility(name, op, *args, **kwargs):
    return Case(op, *args, name=f"nn.utils.rnn.{name}", **kwargs)


def bad_utility(error, pattern, name, op, *args, **kwargs):
    return Refused(error, pattern, op, *args, name=f"nn.utils.rnn.{name}", **kwargs)


CASES = [
    layer(
        "RNNCell",
        floats((3, 2), (2,), (0, 2)),
        **SIZES,
        bias=[OMITTED, False],
        nonlinearity=[OMITTED, "relu"],
    ),
    layer("RNNCell", floats((4, 2)), floats((4, 3)), **SIZES, nonlinearity=[OMITTED, "relu"]),
    layer("GRUCell", floats((4, 2)), [OMITTED, *floats((4, 3))], **SIZES, bias=[OMITTED, False]),
    layer("GRUCell", floats((2,)), floats((3,)), **SIZES),
    layer("LSTMCell", floats((4, 2)), tuple(floats((4, 3), (4, 3))), **SIZES, bias=[True, False]),
    layer("LSTMCell", floats((2,)) + tensors([[nan, 1], [inf, 0], [100, -100]]), **SIZES),
    layer(
        "RNN",
        STEPS + floats((4, 2)),
        **SIZES,
        nonlinearity=[OMITTED, "relu"],
        bias=[OMITTED, False],
        batch_first=FLAG,
    ),
    layer("GRU", STEPS, **SIZES, bias=[OMITTED, False]),
    layer("GRU", floats((4, 0, 2)), **SIZES, unlike_oneflow="its gradients are uninitialised"),
    layer("GRU", STEPS, floats((2, 4, 3)), **SIZES, batch_first=True, bidirectional=True),
    layer("GRU", floats((1, 2)), floats((2, 3)), **SIZES, num_layers=2, dropout=1.0),
    layer("RNN", STEPS, **SIZES, num_layers=2, dropout=0.5, training=False),
    layer("LSTM", typed("float64", (4, 3, 2)), **SIZES, dtype=DType("float64")),
    layer("LSTM", typed("bfloat16", (4, 2)), **SIZES, dtype=DType("bfloat16")),
    layer(
        "LSTM",
        STEPS,
        tuple(floats((4, 3, 1), (4, 3, 3))),
        **SIZES,
        num_layers=2,
        bidirectional=True,
        proj_size=1,
        bias=False,
    ),
    Case(
        partial(packed_layer, "GRU"),
        STEPS,
        [(3, 3, 1), (1, 3, 2)],
        floats((2, 3, 3)),
        bidirectional=True,
        batch_first=FLAG,
        name="nn.GRU packed",
    ),
    Case(
        partial(packed_layer, "LSTM"),
        tensors([[[1, 2], [0.5, -1]], [[nan, inf], [1, 0]]]) + floats((2, 2, 2)),
        (1, 2),
        bidirectional=True,
        proj_size=2,
        name="nn.LSTM packed",
    ),
    utility(
        "pack_padded_sequence",
        pack_padded,
        floats((3, 3), (3, 3, 2, 2)) + typed("int64 float16 bool", (3, 3)),
        [(3, 3, 3), (2, 1, 1)],
        batch_first=FLAG,
        enforce_sorted=[OMITTED, False],
    ),
    utility("pack_padded_sequence unsorted", pack_padded, STEPS, (2, 4, 2), enforce_sorted=False),
    utility(
        "pack_padded_sequence read",
        pack_padded,
        STEPS,
        tensors([4, 2, 1], dtype="int64") + tensors([3, 3, 3], dtype="int32"),
        reads=True,
    ),
    utility(
        "pad_packed_sequence",
        repadded,
        STEPS + ints((4, 3)),
        (3, 2, 2),
        batch_first=FLAG,
        padding_value=[OMITTED, -1.0],
        total_length=[OMITTED, 3, 5],
        reference=with_float_lengths,
    ),
    utility(
        "pad_packed_sequence unsorted",
        repadded,
        STEPS,
        (1, 4, 2),
        False,
        reference=with_float_lengths,
    ),
    utility("PackedSequence", by_hand, floats((4, 2)), (3, 1), [None, (1, 2, 0)]),
    Case(
        "nn.utils.rnn.pad_sequence",
        [RAGGED, tuple(ints((1,), (0,), (4,))), (*floats((1, 2)), *typed("float64", (2, 2)))],
        batch_first=FLAG,
        padding_value=[OMITTED, 7.0],
        padding_side=[OMITTED, OMITTED, "left"],
    ),
    Case("nn.utils.rnn.pad_sequence", tuple(floats((2,), (1,))), True, -inf),
    utility("pad_sequence of a tensor", lambda flow, x: flow.nn.utils.rnn.pad_sequence(x), STEPS),
    utility("unpad_sequence", unpad, floats((3, 3, 2)), [(1, 3, 2), (0, 9, 1)], batch_first=FLAG),
    utility("pack_sequence", pack, RAGGED, enforce_sorted=[OMITTED, False]),
    utility("unpack_sequence", unpack, [RAGGED, RAGGED[::-1]]),
    Case("nn.utils.rnn.invert_permutation", [None, *tensors([2, 0, 3, 1], dtype="int64")]),
    utility("bind", lambda flow, x: flow.nn.utils.rnn.bind(x, flow.exp), [None, *floats((2,))]),
    # Bad input.
    bad_layer(RuntimeError, "input_size=2", "GRU", floats((4, 3), (2,), (1, 1, 1, 2))),
    bad_layer(RuntimeError, "input_size=2", "GRUCell", floats((4, 3), (), (1, 1, 2))),
    bad_layer(RuntimeError, "weights are.*float32", "RNN", typed("float64 int64", (4, 2))),
    bad_layer(RuntimeError, "at least one step", "RNN", floats((0, 3, 2))),
    bad_layer(RuntimeError, r"hidden size \(1, 3, 3\)", "RNN", STEPS, floats((1, 1, 3), (3, 3))),
    bad_layer(RuntimeError, "float64", "RNNCell", floats((2,)), typed("float64", (3,))),
    bad_layer(RuntimeError, "a pair", "LSTM", STEPS, floats((1, 3, 3))),
    bad_layer(ValueError, "proj_size", "LSTM", proj_size=[-1, 3]),
    bad_layer(ValueError, "needs an LSTM", "GRU", proj_size=1),
    bad_layer(ValueError, "dropout", "GRU", dropout=[True, 1.5]),
    bad_layer(ValueError, "num_layers=0", "GRU", num_layers=0),
    bad_layer(ValueError, "gelu", "RNN", nonlinearity="gelu"),
    bad_layer(ValueError, "mode must", "RNNBase", mode="SRU"),
    bad_utility(RuntimeError, "rise", "pack_padded_sequence", pack_padded, STEPS, (1, 2, 1)),
    bad_utility(RuntimeError, "2 lengths", "pack_padded_sequence", pack_padded, STEPS, (2, 1)),
    bad_utility(
        RuntimeError, "1 to 4", "pack_padded_sequence", pack_padded, STEPS, [(5, 1, 1), (2, 1, 0)]
    ),
    bad_utility(
        ValueError, "length=2", "pad_packed_sequence", repadded, STEPS, (3, 2, 1), total_length=2
    ),
    bad_utility(RuntimeError, "4 items", "PackedSequence", by_hand, STEPS, [(3, 2), (1, 3)]),
    bad_utility(RuntimeError, "no order", "PackedSequence", by_hand, STEPS, (2, 2), (0, 2)),
    Refused(RuntimeError, "shapes", "nn.utils.rnn.pad_sequence", tuple(floats((2, 2), (2, 3)))),
    Refused(RuntimeError, "at least one", "nn.utils.rnn.pad_sequence", ()),
    Refused(ValueError, "middle", "nn.utils.rnn.pad_sequence", RAGGED, padding_side="middle"),
]
