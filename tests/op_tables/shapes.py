from harness import OMITTED, UNCHECKED, Case, DType, Refused, floats, ints, tensors, typed

CUBE = typed("float32 int64 bool complex64", (2, 3, 4))
DTYPES = [OMITTED, *map(DType, ["float64", "int32", "bfloat16"])]
(MATRIX,), (ROW,), (NOTHING,), (INDICES,) = (
    floats((2, 3)),
    floats((1, 3)),
    floats((0,)),
    ints((2, 3)),
)

# Chains of views, each of which is read, written through, and asked for its geometry.
CHAINS = {
    "transposed": lambda x: x.transpose(0, 2),
    "rotated twice": lambda x: x.permute(1, 2, 0).permute(1, 2, 0),
    "slice of a slice": lambda x: x[:, :, 1:][:, :, ::2][:, :, 1:],
    "split after a permute": lambda x: x.permute(2, 0, 1).view(2, 2, 6)[1],
    "row of an expansion": lambda x: x[:, 1].expand(3, 2, 4)[2],
    "flat and strided": lambda x: x.view(-1).view(4, 6).view(-1)[3::5],
    "diagonal of a slice": lambda x: x[:, 1:].diagonal(1, 1, 2),
    "windows": lambda x: x[1].unfold(1, 2, 2),
    "restrided": lambda x: x.as_strided((2, 3), (1, 5), 2),
    "detached": lambda x: x[1].detach()[:, 1:3],
}


def through(chain):
    def write(flow, x, factor):
        view = chain(x)
        view.mul_(factor.detach() if not view.requires_grad else factor)
        return view, x * 1, view.stride(), view.storage_offset(), view.is_contiguous()

    return write


def reshaped_in_place(flow, x, factor):
    earlier = x[0]
    x.unsqueeze_(0).transpose_(1, 2)
    earlier.mul_(factor)
    x[0, 1].mul_(factor)
    return x * 1, earlier * 1


CASES = [
    Case("block_diag", floats((2, 3), ()), floats((2,), (1, 2))),
    Case("Tensor.fill_diagonal_", floats((3, 3), (2, 4), (4, 2)), 5.0),
    *[Case(name, 3, [2, 4], [OMITTED, -1, 1]) for name in ("tril_indices", "triu_indices")],
    Case("scalar_tensor", [2, 0.5], dtype=[OMITTED, DType("int64")]),
    *[
        Case(
            through(chain),
            floats((2, 3, 4)),
            floats(()),
            name=name,
            contiguous=True,
            unlike_oneflow="autograd misses a write through a view",
        )
        for name, chain in CHAINS.items()
    ],
    Case("Tensor.view", CUBE, [(24,), (-1, 4), (4, 1, -1, 2)], contiguous=True),
    Case("Tensor.reshape", CUBE, [(24,), (-1, 4), (4, 1, -1, 2)]),
    Case("reshape", floats((0, 3)), [(3, 0), (-1, 3)]),
    Case(lambda flow, x: x.t().reshape(-1), floats((2, 3), (1, 3)), name="reshape that may copy"),
    Case(lambda flow, x: x.t().contiguous(), floats((2, 3), (1, 3)), name="contiguous"),
    Case("flatten", CUBE + floats((2, 0, 4)), start_dim=[OMITTED, 1], end_dim=[OMITTED, 1]),
    Case("flatten", floats(()), unlike_oneflow="it stays 0-d"),
    Case("squeeze", floats((1, 3, 1), (2, 1, 1), ()), [OMITTED, 0, -1]),
    Case("unsqueeze", CUBE + floats(()), [0, -1]),
    Case("permute", CUBE, [(2, 0, 1), (0, -1, 1)]),
    Case("transpose", CUBE, [0, -1], [1, 0]),
    Case("swapaxes", CUBE, 0, -1),
    Case("movedim", CUBE, [0, -1], [1, -1]),
    Case("movedim", CUBE, (2, 0), (0, 1)),
    Case("unflatten", CUBE, -1, [(2, 2), (1, -1, 2)]),
    Case(
        "meshgrid", floats((2,), ()), floats((3,)), [OMITTED, *floats((1,))], indexing=["ij", "xy"]
    ),
    Case("repeat_interleave", CUBE, [0, 1, 3], [OMITTED, 0, -1]),
    Case("repeat_interleave", CUBE, ints((3,), (1,), low=0, high=4), 1, reads=True),
    Case("repeat_interleave", CUBE, tensors([2, 0, 1], dtype="int64"), 1, output_size=3),
    Case("ravel", CUBE),
    Case(lambda flow, x: flow.is_tensor(x), [MATRIX, 1], name="is_tensor"),
    *[
        Case(name, CUBE + floats((), (0, 2)))
        for name in ("numel", "is_floating_point", "is_complex")
    ],
    *[
        Case(f"Tensor.{name}", CUBE + floats(()))
        for name in (
            "is_floating_point",
            "is_complex",
            "element_size",
            "dim",
            "size",
            "stride",
            "storage_offset",
            "is_contiguous",
            "detach",
        )
    ],
    *[
        Case(name, floats((1,)) + tensors(0), reads=True)
        for name in ("is_nonzero", "Tensor.tolist")
    ],
    Case(lambda flow, x: x.mT, CUBE, name="Tensor.mT"),
    Case(
        "Tensor.view",
        typed("float32 int32", (2, 4), requires_grad=False),
        [*map(DType, ["uint8", "int64"])],
        contiguous=True,
        reference=lambda torch, x, dtype: x.view(dtype).clone(),
    ),
    *[
        Case(f"atleast_{n}d", floats((), (3,), (2, 3), (1, 2, 3)), [OMITTED, ROW])
        for n in (1, 2, 3)
    ],
    Case("broadcast_to", floats((1, 3), ()), [(2, 3), (0, 1, 3)]),
    Case("broadcast_shapes", [(2,), (), 1], (3, 1)),
    Case(
        "broadcast_like",
        floats((3,), (1, 3)),
        MATRIX,
        reference=lambda torch, x, y: x.expand_as(y).clone(),
    ),
    Case(
        "broadcast_like",
        floats((3,)),
        CUBE[0],
        (0, 2),
        reference=lambda torch, x, y, _: x[:, None].expand_as(y).clone(),
    ),
    Case("tensor_split", CUBE, [1, 3, 6, (1, 3), (3, 1, -1, 9)], [1, -1]),
    *[Case(name, floats((2, 4), (4, 2, 1)), [2, (1,)]) for name in ("hsplit", "vsplit")],
    Case("diagonal", CUBE, [0, 1, -1, 9], [0, -1], 1),
    Case("diag", typed("float32 int64", (3,), (0,), (2, 3)), [OMITTED, 1, -1]),
    Case("diag_embed", CUBE, [0, 1, -2], [-2, 0], [-1, 1]),
    Case("Tensor.unfold", CUBE, [1, -1], [1, 2, 3], [1, 2]),
    Case("Tensor.unfold", floats(()), 0, 1, 1),
    Case("as_strided", CUBE, [(2, 3), (0, 3)], [(1, 1), (0, 4), (7, 2)], [0, 3], contiguous=True),
    Case("Tensor.as_strided_", CUBE, (2, 3), (1, 4), 1, contiguous=True),
    Case("Tensor.squeeze_", floats((1, 3, 1)), [OMITTED, 0]),
    Case("Tensor.unsqueeze_", CUBE, [0, -1]),
    Case("Tensor.transpose_", CUBE, 0, -1),
    Case("Tensor.t_", MATRIX),
    Case("Tensor.detach_", MATRIX, contiguous=True),
    Case(reshaped_in_place, MATRIX, floats(()), name="Tensor.unsqueeze_ of a base"),
    Case(
        lambda flow, x: x.t().contiguous_().view(-1),
        MATRIX,
        name="Tensor.contiguous_",
        contiguous=True,
        reference=lambda torch, x: x.t().reshape(-1),
        unlike_oneflow="it scrambles the base",
    ),
    Case(
        lambda flow, x: x.expand(2, 3).fill_(2) * 1,
        typed("float32", (1, 3), requires_grad=False),
        name="Tensor.fill_ of an expansion",
    ),
    *[
        Case(name, [(MATRIX, INDICES), (*floats((3,), (3,)),), (*floats((), ()),)])
        for name in ("hstack", "vstack", "dstack", "column_stack")
    ],
    Case("rot90", CUBE, [1, 2, -1, 4], [(0, 1), (-1, 0)]),
    Case("t", floats((), (3,), (2, 3))),
    Case("Tensor.expand", floats((1, 3), (2, 1)), [(2, 3), (4, -1, 3), (0, 2, -1)]),
    *[
        Case(f"Tensor.{n}_as", floats((1, 3)), floats((1, 1, 3)))
        for n in ("view", "reshape", "expand")
    ],
    Case("broadcast_tensors", floats((2, 1)), floats((3,), ())),
    Case("select", CUBE, [0, -1], [0, -1]),
    Case("narrow", CUBE, [1, -1], [0, 1, -2], [0, 2]),
    Case("unbind", CUBE, [OMITTED, -1]),
    Case("split", CUBE, [1, 3, 9, (1, 0, 3)], -1),
    Case("chunk", CUBE + floats((2, 0, 5)), [1, 2, 3, 5], [1, -1]),
    Case("cat", [(MATRIX, MATRIX), (MATRIX, INDICES, NOTHING), (MATRIX,), (NOTHING,)], [0, -1]),
    Case("cat", (MATRIX, ROW)),
    Case("stack", [(MATRIX, MATRIX), (MATRIX, INDICES), (*floats(()),)], [0, -1]),
    Case("tile", CUBE, [(2,), (2, 1, 2, 1), (0, 2)]),
    Case("Tensor.repeat", CUBE, [(1, 2, 1), (2, 1, 1, 2)]),
    Case("flip", CUBE, [(0,), (-1, 1), ()]),
    Case("roll", CUBE, [1, -5], [OMITTED, 1]),
    Case("roll", CUBE, (1, -1), (0, 2)),
    *[Case(name, CUBE, [OMITTED, 1, -1]) for name in ("tril", "triu")],
    Case("nn.functional.pad", CUBE[:2], [(1, 2), (0, 1, -1, 2)], value=[OMITTED, 3]),
    Case(
        "nn.functional.pad",
        floats((2, 2, 3, 4)),
        [(1, 2, 2, 0), (3, 0, 1, 1)],
        ["reflect", "replicate", "circular"],
    ),
    # New tensors.
    *[Case(name, [(), (0,), (2, 3), 4], dtype=DTYPES) for name in ("zeros", "ones")],
    Case("full", (2,), [1, 1.5, True], dtype=DTYPES),
    *[Case(name, CUBE, dtype=DTYPES) for name in ("zeros_like", "ones_like")],
    Case("full_like", CUBE, 2.5),
    *[Case(f"Tensor.{name}", CUBE, (2, 1), dtype=DTYPES) for name in ("new_zeros", "new_ones")],
    Case("Tensor.new_tensor", CUBE, (1, 2.5)),
    Case("tensor", [1, 1.5, True, (), (1, 2.5), ((True,), (2,)), (2**40,)], dtype=DTYPES[:2]),
    Case("arange", [0, 5, 2.5]),
    Case("arange", [0, 1.5], [7, 8], [2, 0.7], dtype=DTYPES[:2]),
    Case("arange", 5, -2, -3),
    Case("linspace", [0, -1.5], 2, [0, 1, 5]),
    Case("logspace", [0, -1.5], 2, [0, 1, 5], base=[OMITTED, 2]),
    Case(
        lambda flow, *args: flow.empty_strided(*args).fill_(1).stride(),
        (2, 3),
        [(1, 2), (7, 2)],
        name="empty_strided",
    ),
    Case(lambda flow, *args: flow.empty(*args).shape, 2, [OMITTED, 0], name="empty"),
    Case("Tensor.new_full", CUBE, (2, 1), 3),
    Case("Tensor.new_ones", CUBE, reference="ones_like"),
    Case("Tensor.new", CUBE[:2], (1, 2.0), reference=lambda torch, x, data: x.new_tensor(data)),
    Case("eye", 3, [OMITTED, 2], dtype=DTYPES),
    # Bad input.
    Refused(
        RuntimeError,
        r"invalid for input of size 24",
        "Tensor.view",
        CUBE[0],
        [(5, 5), (-1, -1), (-1, 5)],
    ),
    Refused(
        RuntimeError,
        "reshape",
        lambda flow, x: x.t().view(6),
        MATRIX,
        name="view of a transpose",
        contiguous=True,
    ),
    Refused(
        RuntimeError,
        "clone",
        lambda flow, x: x.expand(2, 3).add_(1),
        ROW,
        name="write to an expansion",
        unlike_oneflow=UNCHECKED,
    ),
    Refused(RuntimeError, r"\(2, 3\) to \(4, 3\)", "Tensor.expand", MATRIX, (4, 3)),
    Refused(RuntimeError, r"\(0, 0\)", "permute", MATRIX, (0, 0)),
    Refused(IndexError, "but got 3", "unsqueeze", MATRIX, 3),
    Refused(RuntimeError, "do not fit", "narrow", MATRIX, 1, 2, 2),
    Refused(RuntimeError, "cannot split", "split", MATRIX, [(1, 1), 0], 1),
    Refused(RuntimeError, r"\(2, 3\) and \(1, 3\)", "cat", (MATRIX, ROW), 1),
    Refused(RuntimeError, r"\(2, 3\) and \(1, 3\)", "stack", (MATRIX, ROW)),
    Refused(
        RuntimeError,
        r"\(2,\) for 3",
        "repeat_interleave",
        MATRIX,
        ints((2,), low=0),
        1,
        reads=True,
    ),
    Refused(
        RuntimeError,
        "add up to 4",
        "repeat_interleave",
        MATRIX,
        tensors([2, 1], [5, -1], dtype="int64"),
        0,
        output_size=4,
        unlike_oneflow=UNCHECKED,
    ),
    Refused(
        RuntimeError,
        "within the 6",
        "as_strided",
        MATRIX,
        (2, 3),
        [(3, 2), (1,), (-1, 1)],
        unlike_oneflow=UNCHECKED,
    ),
    Refused(RuntimeError, "windows of 4", "Tensor.unfold", MATRIX, 1, 4, 1),
    Refused(
        RuntimeError,
        "clone",
        lambda flow, x: x.unfold(1, 2, 1).add_(1),
        MATRIX,
        name="write to windows that overlap",
        unlike_oneflow=UNCHECKED,
    ),
    Refused(RuntimeError, "two different", "diagonal", MATRIX, 0, 1, -1),
    Refused(RuntimeError, r"\(2, 3\) evenly by 2", "hsplit", MATRIX, 2),
    Refused(RuntimeError, "no whole", "Tensor.view", MATRIX, DType("int64")),
    Refused(RuntimeError, "one destination", "movedim", MATRIX, (0, 1), 0),
    Refused(RuntimeError, r"\(2, 3\)", "meshgrid", MATRIX),
    Refused(RuntimeError, "at least one", "cat", ()),
    Refused(RuntimeError, "too much", "nn.functional.pad", MATRIX, (3, 0), "reflect"),
    Refused(RuntimeError, "negative", "zeros", (2, -1)),
    Refused(TypeError, "integers", "ones", 2.5),
    Refused(TypeError, "needs numbers", "tensor", ["text", None, (2**70,)]),
    Refused(RuntimeError, "from 0 to 5 in steps of", "arange", 0, 5, [0, -1]),
]
