from math import inf, nan

from harness import (
    OMITTED,
    REAL,
    Refused,
    floats,
    functional,
    ints,
    layer,
    like,
    refused,
    tensors,
    typed,
)

REDUCTION = [OMITTED, "sum", "none"]
LOGITS, LABELS = typed("float32 float64 float16", (5, 4)), ints((5,), low=0, high=4)
CLASS_WEIGHT = [OMITTED, *like(shape=(4,), low=0.1, requires_grad=False)]
CHANCES = floats((2, 3), low=0.05, high=0.95)
WEIGHT = [OMITTED, *floats((3,), low=0.1, requires_grad=False)]
LABEL_OPTIONS = {"weight": CLASS_WEIGHT, "ignore_index": [OMITTED, 1], "reduction": REDUCTION}
SMOOTHING = [OMITTED, 0.2]
FIXED_CHANCES = floats((2, 3), low=0.05, high=0.95, requires_grad=False)
KL_REDUCTION = [*REDUCTION, "batchmean"]
POISSON = {"full": [OMITTED, True], "reduction": REDUCTION}


def flat_int64_labels(torch, logits, labels):
    return torch.nn.functional.cross_entropy(logits, labels.long().view(-1))


def classes_last(torch, labels, logits):
    return torch.nn.functional.cross_entropy(logits.movedim(-1, 1), labels.long(), reduction="none")


def kl_of_the_positive(torch, log_q, p, reduction):
    return (p.clamp_min(1e-9).log() - log_q).masked_fill(p <= 0, 0) * p.clamp_min(0)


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
        FIXED_CHANCES,
        weight=WEIGHT,
        pos_weight=WEIGHT,
        reduction=REDUCTION,
    ),
    functional(
        "binary_cross_entropy_with_logits",
        floats((2, 3)),
        CHANCES,
        pos_weight=WEIGHT,
        reduction=REDUCTION,
        unlike_oneflow="its gradient for the target can ignore the incoming one",
    ),
    functional("huber_loss", REAL, like(), reduction=REDUCTION, delta=[OMITTED, 0.3]),
    functional("huber_loss", CHANCES, like(), weight=FIXED_CHANCES, reduction=REDUCTION),
    functional("huber_loss", tensors([-1, 0, 1, 3, inf]), tensors([0] * 5), reduction="none"),
    functional(
        "kl_div", REAL[2:], like(low=0.1), log_target=[OMITTED, True], reduction=KL_REDUCTION
    ),
    functional("kl_div", floats((2, 3)), floats((3,), (), low=0.1), reduction=KL_REDUCTION),
    functional("kl_div", floats(()), like(low=0.1), reduction="batchmean"),
    functional(
        "kl_div",
        tensors([1, 2, -inf, 1]),
        floats((4,), values=[0, -1, 0, 0.5], requires_grad=False),
        reduction="none",
        reference=kl_of_the_positive,
    ),
    functional("poisson_nll_loss", REAL, like(low=0, high=5), **POISSON),
    functional(
        "poisson_nll_loss",
        CHANCES,
        ints((3,), low=0, high=5),
        log_input=False,
        eps=[OMITTED, 0.1],
        **POISSON,
    ),
    functional(
        "poisson_nll_loss",
        tensors([nan, inf, 0, 1]),
        floats((4,), values=[1, 1, 0, 1], requires_grad=False),
        full=True,
        reduction="none",
    ),
    functional(
        "multilabel_soft_margin_loss",
        floats((3,), (2, 3)) + typed("float64 float16", (2, 3)),
        like(low=0, high=1),
        weight=WEIGHT,
        reduction=REDUCTION,
    ),
    # Layers.
    *[layer(n, CHANCES, like(), reduction=REDUCTION) for n in ("MSELoss", "L1Loss")],
    layer("SmoothL1Loss", CHANCES, like(), reduction=REDUCTION, beta=[OMITTED, 0.3]),
    layer("HuberLoss", CHANCES, like(), reduction=REDUCTION, delta=[OMITTED, 0.3]),
    layer("KLDivLoss", CHANCES, like(), reduction=KL_REDUCTION, log_target=[OMITTED, True]),
    layer("PoissonNLLLoss", CHANCES, like(high=5), log_input=[OMITTED, False], eps=0.1, **POISSON),
    layer("NLLLoss", LOGITS[:2], LABELS, **LABEL_OPTIONS),
    layer("CrossEntropyLoss", LOGITS[:2], LABELS, **LABEL_OPTIONS, label_smoothing=SMOOTHING),
    layer("SparseSoftmaxCrossEntropy", LABELS, LOGITS, reference=classes_last),
    *[
        layer(name, CHANCES, FIXED_CHANCES, weight=WEIGHT, reduction=REDUCTION)
        for name in ("BCELoss", "BCEWithLogitsLoss", "MultiLabelSoftMarginLoss")
    ],
    layer(
        "BCEWithLogitsLoss",
        CHANCES,
        FIXED_CHANCES,
        pos_weight=WEIGHT[1:],
        unlike_oneflow="its pos_weight is no buffer, and so stays behind when the module moves",
    ),
    # Bad input.
    refused(
        IndexError,
        "label -?[14] is out of range for 4 classes",
        "cross_entropy",
        floats((2, 4)),
        tensors([0, 4], [-1, 0], dtype="int64"),
        unlike_oneflow="it does not check labels",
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
    refused(RuntimeError, "delta > 0, but got 0", "huber_loss", CHANCES, like(), delta=0),
    refused(
        RuntimeError, r"weight of shape \(2,\)", "huber_loss", CHANCES, like(), weight=floats((2,))
    ),
    refused(ValueError, "'batchmean'", "poisson_nll_loss", CHANCES, like(), reduction="batchmean"),
    refused(
        ValueError,
        "'average'",
        "kl_div",
        CHANCES,
        like(),
        reduction="average",
        unlike_oneflow="it takes an unknown reduction for one that it knows",
    ),
    Refused(ValueError, "but got 2", "nn.CrossEntropyLoss", label_smoothing=2),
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
