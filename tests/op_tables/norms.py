from functools import partial
from math import inf, nan

from harness import COMPLEX, OMITTED, Case, DType, Refused, floats, ints, like, tensors, typed

first_order = partial(Case, second_order=False)

CUBES = typed("float32 float64 complex64", (2, 3, 4))
MATRIX, KEEP = floats((3, 4)), [OMITTED, True]
ORDERS = [OMITTED, 0, 1, 0.5, 3, -1, inf, -inf]
MODES = [OMITTED, "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"]

CASES = [
    Case("linalg.vector_norm", CUBES, ORDERS, dim=[OMITTED, -1, (0, 2)], keepdim=KEEP),
    Case("linalg.vector_norm", typed("float16 bfloat16", (5,)) + floats((), (0, 2)), [1, 2]),
    Case("linalg.vector_norm", tensors([0, 0], [0, 2], [inf, 1], [nan, 1]), [1, 2]),
    Case("linalg.vector_norm", MATRIX, dtype=DType("float64")),
    Case(
        "linalg.matrix_norm",
        CUBES,
        [OMITTED, 1, -1, inf, -inf],
        dim=[OMITTED, (2, 0)],
        keepdim=KEEP,
    ),
    first_order("linalg.matrix_norm", CUBES, [2, -2, "nuc"], dim=[OMITTED, (2, 0)], keepdim=KEEP),
    Case("linalg.matrix_norm", floats((0, 2), (2, 0)), ["fro", 1]),
    Case("linalg.matrix_norm", MATRIX, 1, dtype=DType("float64")),
    first_order("linalg.norm", floats((4,)), ORDERS[:3], keepdim=KEEP),
    first_order("linalg.norm", MATRIX, [OMITTED, "fro", 1, -inf, 2]),
    first_order("linalg.norm", CUBES, [None, 1, inf], dim=[1, (-1,), (2, 1)], keepdim=KEEP),
    first_order("linalg.norm", CUBES + floats(()), keepdim=KEEP),
    first_order("norm", MATRIX, [None, "fro", "nuc", 2, -2, 3], dim=[OMITTED, (0, 1)]),
    first_order("dist", MATRIX, floats((4,), ()), [OMITTED, 1, 3, inf]),
    first_order("cdist", floats((2, 3), (4, 1, 2, 3)), floats((2, 5, 3)), [OMITTED, 0, 1, 3, inf]),
    first_order("cdist", typed("float64", (30, 3)), like(shape=(2, 3)), compute_mode=MODES),
    Case("cdist", floats((2, 3)), like(), compute_mode=MODES[1]),
    first_order("cdist", floats((0, 3)), floats((2, 3))),
    Case("cdist", tensors([[1, 2], [3, 5]]), tensors([[1, 2]]), compute_mode=MODES),
    # Bad input.
    Refused(RuntimeError, "floating-point.*int64", "linalg.vector_norm", ints((3,))),
    Refused(RuntimeError, "complex.*float64", "norm", COMPLEX, dtype=DType("float64")),
    Refused(RuntimeError, "two dimensions", "linalg.norm", CUBES[0], [1, "nuc"]),
    Refused(RuntimeError, "two dimensions", "norm", floats((3,)), "nuc"),
    Refused(RuntimeError, "not (3|'max')", "linalg.matrix_norm", MATRIX, [3, "max"]),
    Refused(RuntimeError, "twice", "linalg.matrix_norm", MATRIX, dim=(0, -2)),
    Refused(RuntimeError, "equally long", "cdist", MATRIX, floats((3, 1), (4,))),
    Refused(RuntimeError, "int64", "cdist", ints((2, 2)), like()),
    Refused(RuntimeError, "-1", "cdist", MATRIX, like(), -1),
    Refused(ValueError, "'fast'", "cdist", MATRIX, like(), compute_mode="fast"),
]
