"""Tiny models of each architecture, and inputs for them. Import this after choosing `torch`."""

import contextlib
import copy
import inspect
import re

import numpy as np
import torch

try:
    import torchvision  # noqa: F401
except RuntimeError:
    # PyPI's torchvision cannot load its compiled ops beside a CPU build of PyTorch, and then stops
    # for want of two names. No model here calls them.
    torch.library.define("torchvision::nms", "(Tensor a, Tensor b, float c) -> Tensor")
    torch.library.define("torchvision::qnms", "(Tensor a, Tensor b, float c) -> Tensor")

import timm
import transformers
from transformers.models.auto import modeling_auto

MOST_PARAMETERS = 30_000_000
LENGTH, VOCABULARY = 8, 128

# By a pattern for the name of an option, the most that it may be.
DEPTHS = {
    r"(?!.*(feat_extract|residual)).*(layers?|depth|_blocks)": 2,
    r".*vocab_size.*": VOCABULARY,
}
WIDTHS = DEPTHS | {
    r".*(intermediate|ffn|_ff|inner|feedforward|mlp_dim|dff).*": 48,
    r".*(hidden|embed|embedding|model|projection|proj|encoder|decoder|output|input)_(size|dim)": 32,
    r"d_(model|embed)|n_embd|(emb_)?dim|hidden_size.*|.*width|.*lora_rank": 32,
    r".*(heads|n_head|num_key_value_groups)": 2,
    r".*(head_dim|head_size)|d_kv|d_head|kv_channels|rotary_dim": 16,
    r".*experts(_per_tok(en)?)?|(moe_)?top_?k.*": 2,
    r"(num|n)(_local|_routed)?_experts": 4,
    r"n_groups?|topk_group": 1,
    r"max_position_embeddings|n_positions|max_seq_len": 512,
}
NARROW_HEADS = WIDTHS | {
    r".*(qk|rope|nope).*head_dim": 8,
    r".*(mamba|ssm|linear).*heads|num_heads": 4,
}

# Rotary embeddings in sections need heads of the usual width.
WIDE_HEADS = WIDTHS | {
    r"hidden_size": 256,
    r".*head_dim": 128,
    r"(out|projection)_hidden_size": 256,
}
# Options that some configs leave for a checkpoint to give.
UNSET = {"prediction_length": 4, "num_key_value_heads": 2, "num_experts_per_tok": 2, "head_dim": 16}
UNSET |= {"vocab_size": VOCABULARY, "n_routed_experts": 4, "n_shared_experts": 1}


def names():
    """Each model type of transformers, and the smallest model of each of timm's families."""
    families = [timm.list_models(module=module) for module in timm.list_modules()]
    return [*transformers.CONFIG_MAPPING, *[f"timm.{_smallest(f)}" for f in families if f]]


def _smallest(models):
    sizes = "test atto femto pico nano xxs tiny xs _t small _s 0 1".split()  # noqa: SIM905
    return next((name for size in sizes for name in models if size in name), models[0])


def _model_class(model_type):
    mappings = [value for name, value in vars(modeling_auto).items() if name.endswith("_NAMES")]
    for mapping in (modeling_auto.MODEL_MAPPING_NAMES, *mappings):
        if (name := mapping.get(model_type)) and not str(name).endswith("Config"):
            return getattr(transformers, name if isinstance(name, str) else name[0])
    return None


def is_a_model(name):
    """Some model types are only a part of another's config."""
    with contextlib.suppress(Exception):
        return name.startswith("timm.") or _model_class(name) is not None
    return True


def _shrunk(config, limits):
    """The options that make a default config small."""
    options = {}
    for name, value in vars(config).items():
        most = [limit for pattern, limit in limits.items() if re.fullmatch(pattern, name)][-1:]
        if isinstance(value, transformers.PreTrainedConfig):
            options[name] = _shrunk(value, limits) | {"model_type": value.model_type}
        elif re.fullmatch(r".*(token|pad|sep)_(id|index)", name) and type(value) is int:
            options[name] = value if value < VOCABULARY else VOCABULARY - 1 - value % 16
        elif most and type(value) is int and value > most[0]:
            options[name] = most[0]
        elif name in ("depths", "num_blocks") and isinstance(value, list | tuple):
            options[name] = [min(n, 1) if type(n) is int else n for n in value]
        elif name == "image_size" and type(value) is int and limits is not DEPTHS:
            patch = getattr(config, "patch_size", None)
            if type(patch) is int and patch > 8:
                options[name] = min(value, 4 * patch)
        elif name in UNSET and value is None:
            options[name] = UNSET[name]
    depth = getattr(config, "num_hidden_layers", None)
    for name, value in vars(config).items():
        if isinstance(value, list) and len(value) == depth and "type" in name:
            kinds = list(
                dict.fromkeys(map(str, value))
            )  # One layer of each kind, if there are two.
            options[name] = [value[0], value[list(map(str, value)).index(kinds[-1])]][:depth]
    return options


def recipes(name):
    """Options to try in turn, since no one rule shrinks every config."""
    if name.startswith("timm."):
        return [{}]
    default = transformers.AutoConfig.for_model(name)
    return [
        *[_shrunk(default, limits) for limits in (WIDTHS, NARROW_HEADS, WIDE_HEADS, DEPTHS)],
        {},
    ]


def build(name, options, dtype="float32"):
    if name.startswith("timm."):
        model = timm.create_model(name.removeprefix("timm."), num_classes=10)
    else:
        config = transformers.AutoConfig.for_model(name, **copy.deepcopy(options))
        model = _model_class(name)._from_config(config, dtype=torch.float32)
    return (model.double() if dtype == "float64" else model).eval()


def is_small(name, options):
    with torch.device("meta"):
        count = sum(p.numel() for p in build(name, options).parameters())
    return count < MOST_PARAMETERS


def _option(config, names, default):
    parts = [config, *[v for v in vars(config).values() if isinstance(v, type(config).__base__)]]
    found = [getattr(part, name, None) for part in parts for name in names.split()]
    return next(filter(None, found), default)


def inputs(name, model, dtype):
    """Keyword arguments to try in turn, as NumPy arrays: the fullest first."""
    rng = np.random.default_rng(0)

    few = 1 if dtype == "float32" else 2

    def floats(*shape):
        return rng.standard_normal(shape, np.float32).astype(dtype)

    if name.startswith("timm."):
        return [{"x": floats(few, *model.default_cfg["input_size"])}]
    config, takes = model.config, inspect.signature(model.forward).parameters
    ids, mask = rng.integers(3, 20, (2, LENGTH)), np.ones((2, LENGTH), np.int64)
    mask[1, -2:] = 0
    text = {"input_ids": ids, "attention_mask": mask}
    size = _option(config, "image_size", 64)
    image = _option(config, "num_channels", 3), *([size] * 2 if np.isscalar(size) else size[-2:])
    video = floats(1, _option(config, "num_frames frames_per_clip", 2), *image)
    bins = _option(config, "num_mel_bins feature_size input_feat_per_channel input_dim", 80)
    frames = 2 * _option(config, "max_source_positions", 32)
    series = floats(
        2, _option(config, "context_length", 32), _option(config, "num_input_channels", 1)
    )
    patch = np.prod(_option(config, "patch_size", 1)) ** 2
    patches = floats(16, image[0] * patch * _option(config, "temporal_patch_size", 1))
    others = [
        *[
            {key: patches, "grid_thw": np.array([[1, 4, 4]])}
            for key in ("hidden_states", "pixel_values")
        ],
        {"pixel_values": floats(2 if image[-1] < 200 else few, *image)},
        {"pixel_values": floats(2, *image)},
        {"pixel_values": floats(few, 3, 256, 256)},
        {"pixel_values": video},
        {"pixel_values_videos": video},
        {"input_values": floats(2, 3200)},
        {"input_values": floats(2, 1, 3200)},
        {"input_values": floats(2, _option(config, "max_length", 64), bins)},
        {"input_features": floats(2, bins, frames)},
        {"input_features": floats(2, 64, bins)},
        {"input_features": floats(2, 64, _option(config, "feature_projection_input_dim", 160))},
        {"input_features": floats(2, bins, 64), "input_features_mask": np.ones((2, 64), np.int64)},
        {"past_values": series},
        {"past_values": series[..., 0]},
    ]
    others = [each for each in others if each.keys() <= takes.keys()]
    embedded = {"inputs_embeds": floats(2, LENGTH, _option(config, "hidden_size", 32))}
    choices = [*[text | each for each in others], *others, text, {"input_ids": ids}, embedded]
    choices += [text | {"use_cache": False}, text | {"bbox": np.zeros((2, LENGTH, 4), np.int64)}]
    decoder = {"decoder_input_ids": ids[:, :5]} if "decoder_input_ids" in takes else {}
    return [each | decoder for each in choices if each.keys() <= takes.keys()]


def _tensors(result, path):
    if isinstance(result, torch.Tensor):
        return {path: result}
    items = result.items() if isinstance(result, dict) else ()
    items = enumerate(result) if isinstance(result, list | tuple) else items
    return {k: v for key, item in items for k, v in _tensors(item, f"{path}.{key}").items()}


def outcome(model, arrays):
    """Every output, and each parameter's gradient of a weighted sum of them."""
    given = {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in arrays.items()}
    outputs = _tensors(model(**given), "output")
    total = 0
    for output in outputs.values():
        if output.requires_grad and output.numel():
            wave = np.cos(np.arange(output.numel(), dtype=np.float32)).reshape(tuple(output.shape))
            total = total + (output.nan_to_num(0, 0, 0).clamp(-1e4, 1e4) * torch.tensor(wave)).sum()
    if isinstance(total, torch.Tensor):
        total.backward()
    grads = {f"gradient.{k}": p.grad for k, p in model.named_parameters() if p.grad is not None}
    model.zero_grad()
    return {name: tensor.detach().numpy().copy() for name, tensor in (outputs | grads).items()}
