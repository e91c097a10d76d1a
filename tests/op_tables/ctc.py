from functools import partial
from itertools import groupby

from harness import OMITTED, Case, floats, functional, layer, refused, tensors, typed


def longs(*contents):
    return tensors(*contents, dtype="int64")


FRAMES = floats((6, 3, 4), low=-3, high=0)
ROWS = longs([[1, 2, 1], [2, 2, -1], [9, 9, 9]])
JOINED = tensors([1, 2, 1, 2, 2], dtype="int32")
HEARD, LENGTHS = longs([6, 4, 3]), longs([3, 2, 0])
ctc_loss = partial(functional, "ctc_loss", second_order=False)


def from_logits(flow, logits):
    log_probs, targets = logits.log_softmax(2), flow.tensor([[1, 1]])
    return flow.nn.functional.ctc_loss(log_probs, targets, [4], [2], reduction="sum")


def every_alignment(torch, logits):
    p = logits.softmax(2)[:, 0]
    paths = [0, 1, 0, 1], [1, 0, 0, 1], [1, 0, 1, 0], [1, 0, 1, 1], [1, 1, 0, 1]
    return -sum(p[range(4), path].prod() for path in paths).log()


def best_path(torch, log_probs, lengths, merge_repeated=True):
    frames, batch, classes = log_probs.shape
    decoded, costs = torch.zeros(batch, frames, dtype=torch.int64), log_probs.new_zeros(batch, 1)
    for row, length in enumerate(lengths):
        scores, path = log_probs.detach()[:length, row].max(1)
        path = [label for label, _ in groupby(path.tolist())] if merge_repeated else path.tolist()
        labels = [label for label in path if label != classes - 1]
        decoded[row, : len(labels)], costs[row] = torch.tensor(labels), -scores.sum()
    return decoded, costs


# Every shape and option compiles a loop and its gradient, so the rows have few choices.
CASES = [
    ctc_loss(FRAMES, ROWS + JOINED, HEARD, LENGTHS, blank=3),
    ctc_loss(floats((2, 4)), longs([]), longs(2), longs(0), reduction="none"),
    ctc_loss(floats((2, 3, 4)), longs([1, 1, 1, 2, 3, 1]), (2, 2, 1), (2, 3, 1), reduction="none"),
    Case(
        from_logits,
        floats((4, 1, 2)),
        name="nn.functional.ctc_loss twice",
        reference=every_alignment,
    ),
    layer(
        "CTCLoss",
        typed("float64", (6, 3, 4)),
        tensors([[1, 2, 1], [2, 2, 1], [1, 1, 1]], dtype="int32"),
        tensors([6, 2, 3], dtype="int32"),
        tensors([3, 2, 0], dtype="int32"),
        zero_infinity=True,
        second_order=False,
    ),
    functional(
        "ctc_greedy_decoder",
        typed("float32 float64", (6, 3, 3), requires_grad=False),
        longs([6, 4, 0]),
        merge_repeated=[OMITTED, False],
        reference=best_path,
    ),
    # Bad input.
    refused(
        IndexError, "label -1 is out of range for 4", "ctc_loss", FRAMES, ROWS, HEARD, (3, 3, 0)
    ),
    refused(
        RuntimeError,
        "input_lengths .* 6, but one is 7",
        "ctc_loss",
        FRAMES,
        ROWS,
        (7, 1, 1),
        LENGTHS,
    ),
    refused(
        RuntimeError,
        "target_lengths .* 3, but one is 4",
        "ctc_loss",
        FRAMES,
        ROWS,
        HEARD,
        (4, 0, 0),
    ),
    refused(RuntimeError, "more than the 5 joined", "ctc_loss", FRAMES, JOINED, HEARD, (3, 2, 1)),
    refused(RuntimeError, "need 3 input_lengths", "ctc_loss", FRAMES, ROWS, (6, 6), LENGTHS),
    refused(RuntimeError, "a row for each of 3", "ctc_loss", FRAMES, longs([[1]]), HEARD, LENGTHS),
    refused(RuntimeError, "blank=4", "ctc_loss", FRAMES, ROWS, HEARD, LENGTHS, blank=4),
    refused(
        RuntimeError, r"\(frames, batch, classes\)", "ctc_greedy_decoder", floats((6, 4)), HEARD
    ),
]
