"""Train a small GPT on Python's own documentation, a byte at a time, in one nn.Graph.

The Graph accumulates gradients over micro-batches, in mixed precision.
"""

import argparse
from pydoc_data.topics import topics

from tqdm import trange

import oneflow as flow

nn, F = flow.nn, flow.nn.functional
TOKENS, WIDTH, BLOCKS, MICRO_BATCH = 64, 96, 2, 8


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.bytes, self.positions = nn.Embedding(256, WIDTH), nn.Embedding(TOKENS, WIDTH)
        block = nn.TransformerEncoderLayer(
            WIDTH, 4, 4 * WIDTH, dropout=0.05, activation="gelu", batch_first=True, norm_first=True
        )
        self.blocks = nn.TransformerEncoder(block, BLOCKS, nn.LayerNorm(WIDTH))
        self.head = nn.Linear(WIDTH, 256)

    def forward(self, ids):
        x = self.bytes(ids) + self.positions.weight
        return self.head(self.blocks(x, is_causal=True))


class Train(nn.Graph):
    def __init__(self, model, steps, micro_batches):
        super().__init__()
        self.model = model
        optimizer = flow.optim.AdamW(
            [{"params": model.parameters(), "clip_grad_max_norm": 1.0}], lr=5e-3
        )
        self.add_optimizer(
            optimizer, lr_sch=flow.optim.lr_scheduler.CosineDecayLR(optimizer, steps, 0.1)
        )
        self.config.set_gradient_accumulation_steps(micro_batches)
        self.config.enable_amp(True, dtype=flow.float16)
        self.set_grad_scaler(flow.amp.GradScaler())

    def build(self, windows):
        logits = self.model(windows[:, :-1])
        loss = F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())
        loss.backward()
        return loss


def continued(model, prompt, count, device):
    predict = nn.Graph.trace(model.eval())
    ids = list(prompt.encode().rjust(TOKENS))
    for _ in range(count):
        logits = predict(flow.tensor([ids[-TOKENS:]], device=device))[0, -1]
        ids.append(flow.multinomial((logits / 0.6).softmax(0), 1).item())
    return bytes(ids).decode(errors="replace").lstrip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--micro-batches", type=int, default=4)
    options = parser.parse_args()
    flow.manual_seed(0)
    device = "cuda" if flow.cuda.is_available() else "cpu"
    text = flow.tensor(list(" ".join(" ".join(topics.values()).split()).encode()))
    model = GPT().to(device)
    train = Train(model, options.steps, options.micro_batches)
    for _ in (progress := trange(options.steps)):
        starts = flow.randint(len(text) - TOKENS, (MICRO_BATCH * options.micro_batches, 1))
        loss = train(text[starts + flow.arange(TOKENS + 1)].to(device)).mean().item()
        progress.set_postfix(loss=loss)
    print(continued(model, "The return value of ", 200, device))
    print(f"temporaries: {train.memory_usage().temporaries / 2**20:.1f} MiB, last loss: {loss:.2f}")


if __name__ == "__main__":
    main()
