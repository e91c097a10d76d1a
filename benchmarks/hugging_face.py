"""Time whole jobs of transformers under `mock_torch` beside PyTorch, and fail on a missed target.

Each run has a process of its own, and is timed from its first step to its last, compiling included.
The weights come from Hugging Face.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

PROMPTS = [
    "The capital of France is",
    "Once upon a time, in a village at the foot of a high mountain, there lived",
    "def fibonacci(n):",
    "The three most important things to remember when you bake bread at home are",
    "In 1969, after eight years of work by hundreds of thousands of people, the first crew landed "
    "on the Moon. Since then,",
]
NEW_TOKENS, STEPS, BATCH = 64, 200, 8


def generation(name: str) -> tuple[float, list]:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    options = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "do_sample": False}
    torch.cpu.synchronize()  # Converting the weights is a part of loading, on both sides.
    started = time.perf_counter()
    inputs = [tokenizer(prompt, return_tensors="pt") for prompt in PROMPTS]
    texts = [model.generate(**each, **options, pad_token_id=0)[0].tolist() for each in inputs]
    return time.perf_counter() - started, [token for text in texts for token in text]


def training(name: str) -> tuple[float, list]:
    import torch
    import transformers as hf

    rng = np.random.default_rng(0)
    texts = [rng.integers(1000, 30000, length) for length in rng.integers(6, 49, STEPS * BATCH)]
    data = [{"input_ids": text.tolist(), "labels": int(text[0] > 15500)} for text in texts]
    model = hf.AutoModelForSequenceClassification.from_pretrained(name)
    collator = hf.DataCollatorWithPadding(hf.AutoTokenizer.from_pretrained(name))
    with (
        torch.no_grad()
    ):  # Dropout's draws are not PyTorch's, so the sides are compared without it.
        logits = model.eval()(**collator(data[:BATCH])).logits
    with tempfile.TemporaryDirectory() as folder:
        arguments = hf.TrainingArguments(
            folder,
            max_steps=STEPS,
            per_device_train_batch_size=BATCH,
            train_sampling_strategy="sequential",
            save_strategy="no",
            disable_tqdm=True,
            use_cpu=True,
        )
        trainer = hf.Trainer(model, arguments, collator, data)
        started = time.perf_counter()
        loss = trainer.train().training_loss
        seconds = time.perf_counter() - started
    assert np.isfinite(loss)
    return seconds, logits.flatten().tolist()


# The job, and the least speed when cold and when warm.
JOBS = {
    "gpt2": (partial(generation, "openai-community/gpt2"), 0.7, 1.0),
    "smollm2": (partial(generation, "HuggingFaceTB/SmolLM2-135M-Instruct"), 0.7, 1.0),
    "distilbert": (
        partial(training, "distilbert/distilbert-base-uncased-finetuned-sst-2-english"),
        0.7,
        None,
    ),
}


def run(name: str, cache: str, is_mocked: bool) -> tuple[float, list]:
    command = [sys.executable, *["-m", "oneflow.mock_torch"] * is_mocked, __file__, "--run", name]
    # The weights' cache must not move with that of the programs.
    weights = os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface"))
    environment = os.environ | {"XDG_CACHE_HOME": cache, "HF_HOME": weights, "USE_HUB_KERNELS": "0"}
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def measure(name: str) -> bool:
    _, *targets = JOBS[name]
    with tempfile.TemporaryDirectory() as cache:
        ours, (seconds, wanted) = [run(name, cache, True)], run(name, cache, False)
        ours += [run(name, cache, True)] if targets[1] else []
    for _, numbers in ours:
        np.testing.assert_allclose(numbers, wanted, rtol=0, atol=1e-3)
    speeds = [seconds / own for own, _ in ours]
    cells = [f"{x:.2f}{'' if x >= least else ' MISSED'}" for x, least in zip(speeds, targets)]
    print(f"| {name} | {seconds:.1f} | {' | '.join([*cells, ''][:2])} |", flush=True)
    return all(speed >= least for speed, least in zip(speeds, targets))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--run", choices=JOBS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.run:
        print(json.dumps(JOBS[options.run][0]()))
        return
    print(f"| Job | PyTorch, s | Cold | Warm |\n{'| --- ' * 4}|")
    missed = [name for name in options.only if not measure(name)]
    sys.exit(f"targets were missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
