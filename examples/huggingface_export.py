"""Export Hugging Face's DistilBERT with its batch and length left open, and run it with JAX."""

import tempfile
from pathlib import Path

import jax
import safetensors.numpy

import oneflow as flow
from oneflow import mock_torch

REPOSITORY = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
REVIEWS = ["A warm and very funny film.", "Two hours that I will never get back.", "Superb."]


class Sentiment(flow.nn.Graph):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def build(self, ids, mask):
        return self.model(input_ids=ids, attention_mask=mask).logits.softmax(1)


def main():
    mock_torch.enable()
    import transformers  # Only now, so that its `import torch` gives ofjax.

    tokenizer = transformers.AutoTokenizer.from_pretrained(REPOSITORY)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(REPOSITORY)
    graph, sample = Sentiment(model), tokenizer(REVIEWS[:2], padding=True, return_tensors="pt")
    graph(sample.input_ids, sample.attention_mask)
    axes = {0: flow.serialization.Dim("batch", 16), 1: flow.serialization.Dim("length", 128, 2)}

    with tempfile.TemporaryDirectory() as folder:
        flow.save(graph, folder, dynamic_shapes=[axes, axes])
        # From here on, neither ofjax nor the model's code is needed.
        program = jax.export.deserialize(bytearray(Path(folder, "program.jax").read_bytes()))
        weights = safetensors.numpy.load_file(Path(folder, "weights.safetensors"))

    batch = tokenizer(REVIEWS, padding=True, return_tensors="np")
    (chances,), _ = program.call(weights, batch.input_ids, batch.attention_mask)
    for review, (_, positive) in zip(REVIEWS, chances.tolist()):
        print(f"{positive:6.1%} positive: {review}")


if __name__ == "__main__":
    main()
