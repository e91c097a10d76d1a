from math import inf

from harness import OMITTED, Case, Refused, floats, like, tensors, typed

V2 = "_C.fused_multi_head_attention_inference_v2"
QUERY, KEY, VALUE = floats((2, 3, 2, 4)), floats((2, 5, 2, 4)), floats((2, 5, 2, 3))
MASKS = {
    "attn_mask_type": [OMITTED, "none", "causal_from_top_left", "causal_from_bottom_right"],
    "causal_diagonal_offset": [OMITTED, 1],
}
BIAS = [OMITTED, *floats((5,), (3, 8), (2, 1, 5), (2, 2, 4, 8))]
APART = ["BMHK", "BHMK", "MBHK", "BM(HK)", "MB(HK)"]
DENSE = {
    "query": QUERY,
    "query_layout": "BMHK",
    "key": KEY,
    "key_layout": "BMHK",
    "value": VALUE,
    "value_layout": "BMHK",
}
STARTS = tensors([0, 1, 4], dtype="int32")
PACKED = {
    "query": floats((4, 12)),
    "query_layout": "(BM)(H3K)",
    "query_head_size": 2,
    "output_layout": "(BM)(HK)",
    "key_seq_start": STARTS,
    "key_max_seq_len": 3,
    "query_max_seq_len": 3,
}


def attention(
    torch, q, k, v, attn_bias=None, scale=None, attn_mask_type="none", causal_diagonal_offset=0
):
    """From BMHK to BM(HK)."""
    scores = torch.einsum("bmhk,bnhk->bhmn", q, k) * (scale or q.shape[-1] ** -0.5)
    queries, keys = scores.shape[2:]
    if attn_bias is not None:
        scores = scores + torch.atleast_2d(attn_bias)[..., :queries, :keys]
    if attn_mask_type != "none":
        diagonal = causal_diagonal_offset + (keys - queries) * attn_mask_type.endswith("right")
        scores = scores + torch.full_like(scores, -inf).triu(diagonal + 1)
    return torch.einsum("bhmn,bnhk->bmhk", scores.softmax(-1), v).flatten(2)


def laid_out(flow, parts, role, layout):
    """The query, key or value among `parts`, which are BMHK or (BM)HK, as arguments."""
    x = parts[("query", "key", "value").index(role)]
    if "2" in layout or "3" in layout:
        x = flow.cat(parts[-int(layout[-3]) :], -1)
    x = x.flatten(-2) if layout.endswith(")") else x
    x = x.transpose(0, 1) if layout[0] == "M" else x.transpose(1, 2) if layout == "BHMK" else x
    return {role: x, f"{role}_layout": layout}


def in_layouts(flow, q, k, v, *layouts, output_layout="BM(HK)", **options):
    for role, layout in zip(("query", "key", "value"), layouts):
        options |= laid_out(flow, [q, k, v], role, layout)
    result = flow._C.fused_multi_head_attention_inference_v2(
        query_head_size=q.shape[-1], output_layout=output_layout, **options
    )
    return result.transpose(0, 1) if output_layout == "MB(HK)" else result


def in_any_layout(torch, q, k, v, *layouts, output_layout=None, **options):
    return attention(torch, q, k, v, **options)


def packed(flow, q, k, v, *layouts, key_lengths=None, **options):
    options |= {
        "query_seq_start": flow.tensor([0, 1, 4]),
        "query_max_seq_len": 3,
        "key_seq_start": flow.tensor([0, 3, 7]),
        "key_max_seq_len": 5,
        "key_seq_len": key_lengths and flow.tensor(key_lengths),
    }
    return in_layouts(flow, q, k, v, *layouts, output_layout="(BM)(HK)", **options)


def one_by_one(torch, q, k, v, *layouts, key_lengths=(3, 4), **options):
    spans = zip(q.split([1, 3]), k.split([3, 4]), v.split([3, 4]), key_lengths)
    return torch.cat(
        [attention(torch, q[None], k[None, :n], v[None, :n], **options)[0] for q, k, v, n in spans]
    )


def first_version(
    torch, q, k, v, heads, causal=False, key_hidden_slice_start=0, value_hidden_slice_end=-1
):
    k, v = k[..., key_hidden_slice_start:], v[..., : value_hidden_slice_end % (v.shape[-1] + 1)]
    by_head = [x.unflatten(-1, (heads, -1)) for x in (q, k, v)]
    return attention(torch, *by_head, attn_mask_type="causal_from_top_left" if causal else "none")


def scores_and_values(torch, hidden, head_size=8, alpha=1.0):
    q, k, v = hidden.unflatten(-1, (-1, 3 * head_size)).permute(1, 2, 0, 3).chunk(3, -1)
    return alpha * q @ k.mT, v.clone()


def dense(what, *args, **options):
    return Case(in_layouts, *args, **options, name=f"{V2} {what}", reference=in_any_layout)


CASES = [
    dense(
        "apart",
        QUERY,
        KEY,
        VALUE,
        APART,
        APART,
        APART,
        output_layout=[OMITTED, "MB(HK)"],
        attn_bias=BIAS,
        scale=[OMITTED, 0.3],
        **MASKS,
    ),
    dense(
        "with key and value together", QUERY, KEY, like(1), "BMHK", ["BM(H2K)", "MB(H2K)"], **MASKS
    ),
    dense(
        "all together",
        typed("float32 float64 float16", (2, 3, 2, 4)),
        like(),
        like(),
        ["BM(H3K)", "MB(H3K)"],
    ),
    Case(
        packed,
        floats((4, 2, 3)),
        floats((7, 2, 3)),
        like(1),
        ["(BM)HK", "(BM)(HK)"],
        ["(BM)HK", "(BM)(HK)", "(BM)(H2K)"],
        ["(BM)(HK)", "(BM)(H2K)"],
        key_lengths=[OMITTED, (2, 3)],
        attn_bias=BIAS[:3],
        **MASKS,
        name=f"{V2} packed",
        reference=one_by_one,
    ),
    Case(
        "_C.fused_multi_head_attention_inference",
        floats((2, 3, 8)),
        floats((2, 5, 10)),
        like(1),
        2,
        causal=[OMITTED, True],
        key_hidden_slice_start=2,
        value_hidden_slice_end=[OMITTED, 4],
        reference=first_version,
    ),
    Case(
        "_C.fused_self_attention",
        typed("float32 float64 float16", (3, 2, 24)),
        head_size=[OMITTED, 2],
        alpha=[OMITTED, 0.5],
        reference=scores_and_values,
    ),
    # Bad input.
    *[
        Refused(error, pattern, V2, **{**DENSE, **changes})
        for error, pattern, changes in [
            (RuntimeError, "no layout for a query", {"query_layout": ["BM(HK)", "BKHM"]}),
            (RuntimeError, "needs a key and a value", {"value": None}),
            (RuntimeError, "need one B and H", {"value": QUERY}),
            (RuntimeError, "query_head_size=2", {"query_head_size": 2}),
            (RuntimeError, "one floating dtype", {"key": typed("float64", (2, 5, 2, 4))}),
            (RuntimeError, "output_layout", {"output_layout": "(BM)(HK)"}),
            (RuntimeError, r"\(4,\) does not cover", {"attn_bias": floats((4,))}),
            (RuntimeError, r"need \(BM\)", {"key_seq_len": STARTS}),
            (RuntimeError, "max_seq_len", {"key_max_seq_len": 4}),
            (ValueError, "either causal or", {"causal": True, "attn_mask_type": "none"}),
        ]
    ],
    Refused(RuntimeError, "needs a seq_start", V2, **PACKED),
    Refused(
        RuntimeError,
        "within the 4 tokens",
        V2,
        **PACKED,
        query_seq_start=tensors([0, 0, 4], [0, 2, 5], [0, 3, 2], dtype="int32"),
    ),
    Refused(RuntimeError, "head size 5", "_C.fused_self_attention", floats((3, 2, 24)), 5),
]
