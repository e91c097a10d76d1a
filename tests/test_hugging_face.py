"""transformers, unmodified, under `mock_torch` and on a real PyTorch."""

import json
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from ranks import finished, launch_words, started

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("transformers"), reason="needs the extra hugging-face"),
]

SCRIPT = """
import json, os, sys
import numpy as np, torch, transformers as hf

rng, ranks = np.random.default_rng(0), int(os.environ.get("WORLD_SIZE", 1))
sizes = dict(hidden_size=16, intermediate_size=24, num_attention_heads=4, num_key_value_heads=2)
model = hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=40, num_hidden_layers=2, **sizes))
for parameter in model.parameters():
    parameter.data.copy_(torch.tensor(rng.normal(0, 0.3, tuple(parameter.shape))))
data = [{"input_ids": ids, "labels": ids} for ids in rng.integers(3, 40, (24, 6)).tolist()]
arguments = hf.TrainingArguments(
    sys.argv[1], max_steps=3, per_device_train_batch_size=4 // ranks, learning_rate=0.01,
    gradient_accumulation_steps=2, train_sampling_strategy="sequential", logging_steps=1,
    save_steps=2, disable_tqdm=True, use_cpu=True,
)
trainer = hf.Trainer(model, arguments, train_dataset=data, eval_dataset=data[:8])
trainer.train()
numbers = [row[key] for row in trainer.state.log_history[:3] for key in ("loss", "grad_norm")]
numbers.append(trainer.evaluate()["eval_loss"])
trainer.train(resume_from_checkpoint=sys.argv[1] + "/checkpoint-2")
numbers.append(trainer.evaluate()["eval_loss"])
numbers += model.generate(torch.tensor([[5, 6]]), min_new_tokens=6, max_new_tokens=6)[0].tolist()
model.resize_token_embeddings(42)  # The new rows are drawn very near the mean of the old.
rows = model.get_input_embeddings().weight
assert 0 < (rows[40:] - rows[:40].mean(0)).abs().max() < 1e-3
assert trainer.args.world_size == ranks
if trainer.is_world_process_zero():
    with open(sys.argv[1] + "/numbers.json", "w") as file:
        json.dump(numbers, file)
"""


def test_trainer_on_two_ranks_resumes_and_generates_as_pytorch_does_on_one(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    launch = launch_words(2)
    numbers = {}
    for side, words in {"torch": [], "mock": ["-m", "oneflow.mock_torch", *launch]}.items():
        with started(
            sys.executable, *words, script, tmp_path / side, env={"HF_HUB_OFFLINE": 1}
        ) as process:
            done = finished(process)
        assert done.returncode == 0, done.stderr
        numbers[side] = json.loads((tmp_path / side / "numbers.json").read_text())
    np.testing.assert_allclose(numbers["mock"], numbers["torch"], rtol=1e-3)
