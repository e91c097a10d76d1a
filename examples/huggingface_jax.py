"""Fine-tune Hugging Face's DistilGPT2 on a few sentences, in a hand-written jax.jit loop."""

import jax
import optax

import oneflow as flow
from oneflow import mock_torch

REPOSITORY = "distilbert/distilgpt2"
STEPS = 12
TEXTS = [
    "The lighthouse keeper's cat is called Admiral Biscuit.",
    "Every Tuesday the ferry brings nine crates of lemons.",
]


def main():
    mock_torch.enable()
    import transformers  # Only now, so that its `import torch` gives ofjax.

    tokenizer = transformers.AutoTokenizer.from_pretrained(REPOSITORY)
    tokenizer.pad_token = tokenizer.eos_token
    model = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY)
    apply, state = flow.interop.pure(model.train())
    optimizer = optax.adamw(2e-4)

    @jax.jit(donate_argnums=(0, 1))
    def step(params, moments, key, ids, mask):
        def loss(params):
            labels = jax.numpy.where(mask, ids, -100)
            inputs = {"input_ids": ids, "attention_mask": mask, "labels": labels}
            return apply(state | {"params": params}, key, **inputs)[0].loss

        value, grads = jax.value_and_grad(loss)(params)
        updates, moments = optimizer.update(grads, moments, params)
        return optax.apply_updates(params, updates), moments, value

    batch = tokenizer(TEXTS, padding=True, return_tensors="np")
    params, moments = state["params"], optimizer.init(state["params"])
    for number, key in enumerate(jax.random.split(jax.random.key(0), STEPS)):
        params, moments, value = step(params, moments, key, batch.input_ids, batch.attention_mask)
        print(f"step {number:2}: loss {value:.3f}")

    flow.interop.load_state(model, state | {"params": params})
    prompt = tokenizer("The lighthouse keeper's", return_tensors="pt")
    ids = model.eval().generate(**prompt, max_new_tokens=7, pad_token_id=tokenizer.pad_token_id)
    print(tokenizer.decode(ids[0]))


if __name__ == "__main__":
    main()
