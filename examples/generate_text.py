"""Continue a text with GPT-2, on the weights of `openai-community/gpt2` from Hugging Face.

The keys and values go into a cache of a fixed size, and a mask hides its unused part. So every
token after the prompt has the same shapes, and one compiled program serves them all.
"""

import argparse
import json
from pathlib import Path
from types import SimpleNamespace

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import oneflow as flow
from oneflow import nn
from oneflow.nn import functional as F

REPOSITORY = "openai-community/gpt2"


class Attention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.c_attn, self.c_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x, positions, visible, cache):
        query, key, value = self.c_attn(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        keys, values = cache
        keys[:, :, positions], values[:, :, positions] = key, value
        mixed = F.scaled_dot_product_attention(query, keys, values, attn_mask=visible)
        return self.c_proj(mixed.transpose(1, 2).flatten(2))


class MLP(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.c_fc, self.c_proj = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.ln_1, self.attn = nn.LayerNorm(width), Attention(width, heads)
        self.ln_2, self.mlp = nn.LayerNorm(width), MLP(width)

    def forward(self, x, positions, visible, cache):
        x = x + self.attn(self.ln_1(x), positions, visible, cache)
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    """Its parts have the names that they have in the checkpoint."""

    def __init__(self, config):
        super().__init__()
        self.config = config
        self.wte = nn.Embedding(config.vocab_size, config.n_embd)
        self.wpe = nn.Embedding(config.n_positions, config.n_embd)
        self.h = nn.ModuleList(Block(config.n_embd, config.n_head) for _ in range(config.n_layer))
        self.ln_f = nn.LayerNorm(config.n_embd)

    def new_caches(self, length):
        shape = (1, self.config.n_head, length, self.config.n_embd // self.config.n_head)
        return [(flow.zeros(shape), flow.zeros(shape)) for _ in self.h]

    def forward(self, tokens, positions, caches):
        """The logits of the token that follows these."""
        visible = flow.arange(caches[0][0].shape[2]) <= positions[:, None]
        x = self.wte(tokens) + self.wpe(positions)
        for block, cache in zip(self.h, caches):
            x = block(x, positions, visible, cache)
        return F.linear(self.ln_f(x[:, -1]), self.wte.weight)


def load_model():
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    model = GPT2(SimpleNamespace(**config))
    published = flow.load(hf_hub_download(REPOSITORY, "model.safetensors"))
    state = {name: published[name] for name in model.state_dict()}
    for name, module in model.named_modules():
        if isinstance(module, nn.Linear):  # The checkpoint has these as [inputs, outputs].
            state[f"{name}.weight"] = state[f"{name}.weight"].T
    model.load_state_dict(state)
    return model.eval()


def choose(logits, temperature):
    if temperature == 0:
        return logits.argmax().item()
    best, tokens = logits.topk(40)
    return tokens[flow.multinomial((best / temperature).softmax(dim=0), 1)].item()


@flow.no_grad()
def generate(model, prompt, count, temperature):
    tokens, done = list(prompt), 0
    caches = model.new_caches(len(prompt) + count)
    for _ in range(count):
        positions = flow.tensor(list(range(done, len(tokens))))
        token = choose(model(flow.tensor([tokens[done:]]), positions, caches)[0], temperature)
        if token == model.config.eos_token_id:
            break
        done = len(tokens)
        tokens.append(token)
    return tokens


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add (default: 40)")
    parser.add_argument("--temperature", type=float, default=0.8, help="0 takes the likeliest")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    model = load_model()
    prompt = list(tokenizer.encode(options.prompt).ids) or [model.config.bos_token_id]
    if len(prompt) + options.tokens > model.config.n_positions:
        parser.error(f"the prompt and the new tokens may be {model.config.n_positions} in all")
    flow.manual_seed(options.seed)
    before = flow.engine.statistics()
    tokens = generate(model, prompt, options.tokens, options.temperature)
    spent = flow.engine.statistics() - before
    print(tokenizer.decode(tokens))
    added = len(tokens) - len(prompt)
    print(f"\n{added} tokens, {spent.compiles} compiled, {spent.launches} fused launches")


if __name__ == "__main__":
    main()
