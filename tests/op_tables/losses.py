from math import inf

from harness import OMITTED, floats, functional, ints, like, refused, tensors, typed

REDUCTION = [OMITTED, "sum", "none"]
LOGITS, LABELS = typed("float32 float64 float16", (5, 4)), ints((5,), low=0, high=4)
CLASS_WEIGHT = [OMITTED, *like(shape=(4,), low=0.1, requires_grad=False)]
CHANCES = floats((2, 3), low=0.05, high=0.95)
WEIGHT = [OMITTED, *floats((3,), low=0.1, requires_grad=False)]
LABEL_OPTIONS = {"weight": CLASS_WEIGHT, "ignore_index": [OMITTED, 1], "reduction": REDUCTION}
SMOOTHING = [OMITTED, 0.2]


def flat_int64_labels(torch, logits, labels):
    return torch.nn.functional.cross_entropy(logits, labels.long().view(-1))


def classes_last(torch, labels, logits):
    return torch.nn.functional.cross_entropy(logits.movedim(-1, 1), labels.long(), reduction="none")


CASES = [
    functional("cross_entropy", LOGITS, LABELS, **LABEL_OPTIONS, label_smoothing=SMOOTHING),
    functional(
        "cross_entropy",
        floats((2, 4, 3, 2)),
        ints((2, 3, 2), low=0, high=4),
        **LABEL_OPTIONS,
        label_smoothing=SMOOTHING,
    ),
    functional("cross_entropy", floats((4,)), ints((), low=0, high=4), reduction=REDUCTION),
    functional(
        "cross_entropy",
        LOGITS[:2],
        like(low=0, high=1),
        weight=CLASS_WEIGHT,
        reduction=REDUCTION,
        label_smoothing=SMOOTHING,
    ),
    functional(
        "cross_entropy", tensors([[0, -inf], [500, 0]]), tensors([0, 1], [0, -100], dtype="int64")
    ),
    functional(
        "cross_entropy", floats((2, 3)), tensors([-100, -100], dtype="int64"), reduction=REDUCTION
    ),
    functional(
        "cross_entropy",
        LOGITS,
        typed("int32", (5,), (5, 1), low=0, high=4),
        reference=flat_int64_labels,
    ),
    functional(
        "sparse_softmax_cross_entropy",
        typed("int32 int64", (2, 3), low=0, high=4),
        typed("float32 float64", (2, 3, 4)),
        reference=classes_last,
    ),
    functional("nll_loss", LOGITS, LABELS, **LABEL_OPTIONS),
    *[
        functional(n, floats((), (2, 3)), like(), reduction=REDUCTION)
        for n in ("mse_loss", "l1_loss")
    ],
    functional("l1_loss", tensors([1, 2]), tensors([1, 0])),
    functional(
        "smooth_l1_loss", floats((2, 3)), like(), beta=[OMITTED, 0.3, 0.0], reduction=REDUCTION
    ),
    functional(
        "binary_cross_entropy",
        CHANCES,
        like(requires_grad=False),
        weight=WEIGHT,
        reduction=REDUCTION,
    ),
    functional(
        "binary_cross_entropy",
        tensors([0, 1, 0, 1]),
        floats((4,), values=[0, 0, 1, 1], requires_grad=False),
    ),
    functional(
        "binary_cross_entropy_with_logits",
        floats((2, 3)) + tensors([[0, 99, -99]] * 2),
        CHANCES,
        weight=WEIGHT,
        pos_weight=WEIGHT,
        reduction=REDUCTION,
    ),
    # Bad input.
    refused(
        IndexError,
        "label -?[14] is out of range for 4 classes",
        "cross_entropy",
        floats((2, 4)),
        tensors([0, 4], [-1, 0], dtype="int64"),
    ),
    refused(
        IndexError, f"label {2**32}", "nll_loss", floats((1, 4)), tensors([2**32], dtype="int64")
    ),
    refused(
        RuntimeError,
        r"labels of shape \(5,\), but got \(4,\)",
        "cross_entropy",
        LOGITS,
        ints((4,), low=0),
    ),
    refused(RuntimeError, "must be integers", "cross_entropy", LOGITS, floats((5,))),
    refused(
        IndexError,
        "label -1",
        "sparse_softmax_cross_entropy",
        tensors([-1], dtype="int64"),
        floats((1, 4)),
    ),
    refused(
        RuntimeError,
        r"\(4,\), but got \(5,\)",
        "sparse_softmax_cross_entropy",
        LABELS,
        floats((4, 4)),
    ),
    refused(ValueError, "'average'", "mse_loss", CHANCES, like(), reduction="average"),
    refused(RuntimeError, r"\(2, 3\) and \(2,\)", "mse_loss", CHANCES, floats((2,))),
    refused(ValueError, r"\(3,\).*\(2, 3\)", "binary_cross_entropy", CHANCES, floats((3,))),
    refused(
        RuntimeError,
        "between 0 and 1",
        "binary_cross_entropy",
        tensors([0.5, 1.5]),
        tensors([0, 1]),
    ),
]
