from math import inf, nan

from harness import (
    OMITTED,
    REAL,
    Case,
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
# OneFlow rounds margins and eps to float32, so these choices are exact in it.
MARGINS = {"margin": [OMITTED, 0.25], "reduction": REDUCTION}
ROWS = typed("float32 float64 float16", (4, 3))
SIGNS = floats((4,), values=[1, -1, -1, 1], requires_grad=False)
NORMS = {"p": [OMITTED, 1.0, 3.0, inf], "eps": [OMITTED, 0.125]}
TRIPLETS = {**NORMS, **MARGINS, "swap": [OMITTED, True]}
COSINES = typed("float32 float64", (3, 4), low=-0.9, high=0.9)
SCORES = tensors([[1, 1, 0], [3, 2, 1], [nan, 2, 0], [1, 2, -inf]]) + floats((4, 3))
LABELS = typed("int32 int64", (4,), low=0, high=4)


def cosine_with_one_floor(torch, x, y, eps):
    return (x * y).sum(1) / (x.norm(dim=1) * y.norm(dim=1)).clamp_min(eps)


def with_margins(torch, x, label, m1=1.0, m2=0.0, m3=0.0):
    result = x.clone()
    for row, column in enumerate(label.tolist()):
        if 0 <= column < x.shape[1]:
            result[row, column] = torch.cos(m1 * x[row, column].acos() + m2) - m3
    return result


def top_k(torch, labels, scores, k):
    def holds(label, row):
        is_valid = label < len(row) and row.isfinite().all()
        return bool(is_valid and k > 0 and row[label] >= row.topk(min(k, len(row))).values[-1])

    return torch.tensor(list(map(holds, labels, scores)), dtype=torch.bool)


def ordered_pairs(torch, labels, scores):
    gaps = scores.detach()[labels != 0][:, None] - scores.detach()[labels == 0]
    return ((gaps > 0) + 0.5 * (gaps == 0) + 0 * gaps).mean().float().reshape(1)


CASES = [
    functional("cosine_similarity", REAL[1:], like(), dim=[OMITTED, 0, -1]),
    functional("cosine_similarity", floats((2, 1), (3,)), floats((2, 3), (4, 1, 3)), dim=-1),
    functional("cosine_similarity", tensors(2), tensors(-3), dim=0),
    functional(
        "cosine_similarity",
        tensors([[0.1, 0.2], [0, 0], [0.1, 0]]),
        tensors([[0.3, 0.1], [1, 1], [10, 0]]),
        eps=0.5,
        reference=cosine_with_one_floor,
    ),
    functional("pairwise_distance", REAL, like(), **NORMS, keepdim=[OMITTED, True]),
    functional("pairwise_distance", ints((2, 3)) + floats((3,)), floats((4, 1, 3))),
    functional("pairwise_distance", tensors([[1, 2], [nan, nan]]), like(), eps=0.0),
    functional(
        "triplet_margin_loss",
        ROWS + floats((3,)),
        like(),
        like(),
        margin=[1.0, 0.25],
        p=[2.0, 1.0],
        eps=[0.0, 0.125],
        swap=[False, True],
        reduction=["mean", "sum", "none"],
    ),
    functional(
        "margin_ranking_loss", floats((4,)) + typed("float64", (4,)), like(), SIGNS, **MARGINS
    ),
    functional(
        "margin_ranking_loss",
        tensors([1, 2]),
        tensors([1, 3]),
        tensors([1, 1]),
        reduction="none",
    ),
    functional("hinge_embedding_loss", floats((4,), (2, 4), (0, 4)), SIGNS, **MARGINS),
    functional(
        "hinge_embedding_loss",
        tensors([1, 1, inf, 0.5]),
        tensors([1, -1, -1, 0], dtype="int64"),
        reduction="none",
    ),
    functional("cosine_embedding_loss", ROWS[:2], like(), SIGNS, **MARGINS),
    functional(
        "cosine_embedding_loss",
        floats((3,)) + tensors([0, 0, 0]),
        floats((3,)),
        tensors(1, -1, dtype="int64"),
    ),
    functional(
        "soft_margin_loss", floats((4,)) + tensors([50, 50, 0, 0]), SIGNS, reduction=REDUCTION
    ),
    layer(
        "TripletMarginLoss",
        floats((2, 2, 3)),
        like(),
        like(),
        unlike_oneflow="it reduces only one dimension of the batch",
    ),
    layer("CosineSimilarity", ROWS, like(), dim=[OMITTED, 0], eps=[OMITTED, 1e-6]),
    layer("PairwiseDistance", ROWS, like(), **NORMS, keepdim=[OMITTED, True]),
    layer("TripletMarginLoss", ROWS[:2], like(), like(), **TRIPLETS),
    layer(
        "TripletMarginLoss",
        ROWS[:1],
        like(),
        like(),
        size_average=[OMITTED, False, True],
        reduce=[OMITTED, False, True],
        unlike_oneflow="it ignores these two",
    ),
    layer("MarginRankingLoss", floats((4,)), like(), SIGNS, **MARGINS),
    layer("HingeEmbeddingLoss", floats((4,)), SIGNS, **MARGINS),
    layer("CosineEmbeddingLoss", ROWS[:1], like(), SIGNS, **MARGINS),
    layer("SoftMarginLoss", floats((4,)), SIGNS, reduction=REDUCTION),
    layer(
        "CombinedMarginLoss",
        COSINES,
        [*typed("int32", (3,), low=0, high=4), *tensors([2, -1, 4], dtype="int64")],
        m1=[OMITTED, 1.25],
        m2=[OMITTED, 0.5],
        m3=[OMITTED, 0.25],
        reference=with_margins,
    ),
    Case(
        "_C.combined_margin_loss",
        COSINES,
        ints((3,), low=0),
        1.5,
        0.5,
        0.25,
        reference=with_margins,
    ),
    *[
        Case(n, LABELS, SCORES, k=[0, 1, 2, 5], reference=top_k)
        for n in ("in_top_k", "Tensor.in_top_k")
    ],
    Case("in_top_k", ints((0,)), floats((0, 3)), 1, reference=top_k),
    Case(
        "roc_auc_score",
        typed("int32 bool", (30,), low=0),
        floats((30,), low=0.01, high=1, requires_grad=False),
        reference=ordered_pairs,
    ),
    Case(
        "roc_auc_score",
        floats((5,), values=[0, 1, 1, 0, 1], requires_grad=False) + tensors([1] * 5, dtype="int32"),
        [
            *floats((5,), values=[0.1, 0.4, 0.3, 0.3, 0.1], requires_grad=False),
            *floats((5,), values=[0.5] * 5, requires_grad=False),
        ],
        reference=ordered_pairs,
    ),
    Case(
        "roc_auc_score",
        ints((6, 5), low=0),
        ints((6, 5)) + typed("float64", (6, 5)),
        reference=ordered_pairs,
    ),
    Case("roc_auc_score", ints((0,)), floats((0,)), reference=ordered_pairs),
    Case(
        "roc_auc_score",
        tensors([0, 1, 1], dtype="int32"),
        tensors([-2, -1, 3], [0, nan, 1]),
        reference=ordered_pairs,
        unlike_oneflow="it ranks predictions by their magnitude",
    ),
    # Bad input.
    refused(IndexError, "but got 2", "cosine_similarity", ROWS[:1], like(), dim=2),
    refused(RuntimeError, r"\(4, 3\) and \(4,\)", "pairwise_distance", ROWS[:1], SIGNS),
    refused(RuntimeError, "equally many", "triplet_margin_loss", ROWS[:1], like(), floats((3,))),
    refused(RuntimeError, "equally many", "soft_margin_loss", floats((4, 1)), SIGNS),
    refused(RuntimeError, "vector of targets", "cosine_embedding_loss", ROWS[:1], like(), like()),
    refused(
        RuntimeError, r"\(4,\) and \(3,\)", "cosine_embedding_loss", ROWS[:1], like(), ints((3,))
    ),
    Refused(RuntimeError, r"\(4, 3\) and \(3,\)", "in_top_k", ints((3,)), ROWS[:1], 1),
    Refused(RuntimeError, "must be integers", "in_top_k", SIGNS, ROWS[:1], 1),
    Refused(RuntimeError, r"\(4,\) and \(3,\)", "roc_auc_score", SIGNS, floats((3,))),
]
