"""Classify a photo with published weights in flowvision's ResNet-50, then fine-tune it briefly.

The weights are `timm/resnet50.a1_in1k`, from Hugging Face. The sample photos are scikit-learn's,
from Flickr under CC BY 2.0. docs/pretrained.md says what to install.
"""

import argparse
from pathlib import Path

import flowvision
from flowvision import transforms
from huggingface_hub import hf_hub_download
from PIL import Image
from sklearn.datasets import load_sample_images
from tqdm import tqdm

import oneflow as flow
from oneflow import nn
from oneflow.utils.data import DataLoader

BATCH = 8
TO_INPUT = transforms.Compose(
    [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
)
CENTRE = transforms.Compose(
    [
        transforms.Resize(235, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(224),
        TO_INPUT,
    ]
)
RANDOM_CROP = transforms.Compose(
    [transforms.RandomResizedCrop(128), transforms.RandomHorizontalFlip(), TO_INPUT]
)


def load_model():
    model = flowvision.models.resnet50()
    model.load_state_dict(flow.load(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")))
    return model.eval()


def classify(model, photo, names):
    with flow.no_grad():
        chances, classes = model(CENTRE(photo)[None])[0].softmax(dim=0).topk(5)
    for chance, number in zip(chances.tolist(), classes.tolist()):
        print(f"{chance:6.1%}  {names[number] if names else f'ImageNet class {number}'}")


def crops(photos, batches):
    """Batches of random crops, each labelled with the number of its photo."""
    labels = [number % len(photos) for number in range(batches * BATCH)]
    return DataLoader([(RANDOM_CROP(photos[label]), label) for label in labels], BATCH)


def fine_tune(model, photos, steps):
    """Train the last stage and a new head to tell the photos apart, with BatchNorm frozen."""
    model.requires_grad_(False)
    model.layer4.requires_grad_(True)
    model.fc = nn.Linear(model.fc.in_features, len(photos))
    optimizer = flow.optim.SGD(
        [*model.layer4.parameters(), *model.fc.parameters()], lr=0.01, momentum=0.9
    )
    for images, labels in (progress := tqdm(crops(photos, steps), desc="fine-tuning", unit="step")):
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)

    with flow.no_grad():
        hits = [model(images).argmax(dim=1) == labels for images, labels in crops(photos, 4)]
    print(f"accuracy on new crops: {flow.cat(hits).float().mean().item():.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photo", nargs="?", type=Path, help="default: a sample photo")
    parser.add_argument("--names", type=Path, help="a file of ImageNet's 1,000 classes, one a line")
    parser.add_argument("--steps", type=int, default=10, help="of fine-tuning (default: 10)")
    options = parser.parse_args()

    flow.manual_seed(0)
    photos = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    if options.photo:
        photos[0] = Image.open(options.photo).convert("RGB")
    model = load_model()
    classify(model, photos[0], options.names and options.names.read_text().splitlines())
    if options.steps:
        fine_tune(model, photos, options.steps)


if __name__ == "__main__":
    main()
