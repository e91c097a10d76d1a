"""Runs flowvision, unmodified, on ofjax: a model of each family, and the rest of its packages.

    python tests/against_flowvision.py [--oneflow PYTHON_WITH_ONEFLOW_AND_FLOWVISION] [PATTERN ...]

A check passes if it runs and its results are finite. With `--oneflow` they must also equal real
OneFlow's, wherever that runs the check. Nothing is downloaded.
"""

import argparse
import contextlib
import fnmatch
import functools
import io
import os
import pickle
import random
import shutil
import struct
import subprocess
import sys
import tempfile
import traceback
import zlib
from pathlib import Path

import flowvision
import numpy as np
from flowvision import data, datasets, layers, loss, scheduler, transforms, utils
from flowvision.models import ModelCreator
from PIL import Image

import oneflow as flow
from oneflow.utils.data import DataLoader

TOLERANCE = 1e-3
# Training is random, so it is not compared, and real OneFlow is spared it.
TRAINS = flow.__name__ == "ofjax"
# The smallest member of each family, by the side of the images that it gets.
CLASSIFIERS = {
    64: """alexnet convmixer_768_32_relu convnext_tiny_224 densenet121 efficientnet_b0
        genet_small ghostnet googlenet hrnet_w18_small mnasnet0_5 mobilenet_v2 mobilenet_v3_small
        poolformer_s12 regnet_y_400mf res2net50_14w_8s resnest50 resnet18 rexnet_lite_1_0
        rexnetv1_1_0 shufflenet_v2_x0_5 squeezenet1_1 vgg11""",
    112: "iresnet50",
    224: """cait_S24_224 crossformer_tiny_patch4_group7_224 cswin_tiny_224 deit_small_patch16_LS_224
        deit_tiny_distilled_patch16_224 dla46_c fan_tiny_12_p16_224 gmlp_ti16_224 levit_128s
        mlp_mixer_s32_224 pvt_tiny regionvit_tiny_224 resmlp_12_224 se_resnet50
        swin_tiny_patch4_window7_224 uniformer_small van_tiny vit_tiny_patch16_224
        convnext_iso_small_224 fan_tiny_8_p4_hybrid""",
    256: "mobilevit_xx_small",
    299: "inception_v3",
}
SEGMENTERS = "fcn_resnet50_coco deeplabv3_mobilenet_v3_large_coco lraspp_mobilenet_v3_large_coco"
SMALL = {"min_size": 96, "max_size": 128}
FEW = {**SMALL, "rpn_post_nms_top_n_test": 20, "box_batch_size_per_image": 8}
DETECTORS = {
    "fasterrcnn_mobilenet_v3_large_320_fpn": FEW,
    "maskrcnn_resnet50_fpn": FEW,
    "fcos_resnet50_fpn": SMALL,
    "retinanet_resnet50_fpn": SMALL,
    "ssd300_vgg16": {},
    "ssdlite320_mobilenet_v3_large": {},
}
BOXES = [[4.0, 6, 40, 44], [6, 8, 42, 40], [30, 20, 60, 58]]
# Where flowvision 0.2.2 itself fails.
BROKEN = {
    "transforms.RandomAffine PIL": "it calls a function that it lacks",
    "transforms.RandomAffine random PIL": "it calls a function that it lacks",
    "transforms.adjust_hue PIL": "NumPy 2 refuses its negative uint8",
    "transforms.ColorJitter random PIL": "it calls adjust_hue",
}
UNLIKE_ONEFLOW = {
    "transforms.Grayscale PIL": "flowvision 0.2.1 returns None",
    "transforms.RandomGrayscale PIL": "as for Grayscale",
    "transforms.RandomAffine float32": "OneFlow's copy_ into a strided view is wrong",
    "transforms.RandomRotation float32": "as for RandomAffine",
}
CHECKS = {}


def add(name, function, *args, **kwargs):
    CHECKS[name] = functools.partial(function, *args, **kwargs)


def normal(*shape, seed=0):
    return flow.tensor(np.random.default_rng(seed).standard_normal(shape, "float32"))


def photo():
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 48, 3), "uint8"))


def seeded(module):
    """The module, with parameters that are the same in any framework."""
    with flow.no_grad():
        for name, parameter in module.named_parameters():
            shape = tuple(parameter.shape)
            noise = normal(*shape, seed=zlib.crc32(name.encode()))
            if len(shape) > 1:
                parameter.copy_(noise * float(np.prod(shape[1:])) ** -0.5)
            else:
                parameter.copy_(0.1 * noise + 0.7 * name.endswith("weight"))
    return module


def leaves(result):
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in leaves(item)]
    return [] if result is None else [result]


def arrays(result):
    return [np.array(x.detach().numpy() if flow.is_tensor(x) else x) for x in leaves(result)]


def assert_finite(result):
    assert all(np.isfinite(array).all() for array in arrays(result)), "a result is not finite"


def infer(module, *inputs):
    with flow.no_grad():
        return arrays(module.eval()(*inputs))


def infer_and_train(module, *inputs):
    """The results in eval mode. The gradients in train mode are only checked."""
    result = infer(seeded(module), *inputs)
    if not TRAINS:
        return result
    sum(output.square().mean() for output in leaves(module.train()(*inputs))).backward()
    gradients = arrays([parameter.grad for parameter in module.parameters()])
    assert_finite(gradients)
    assert not list(module.parameters()) or any(gradient.any() for gradient in gradients)
    return result


def classify(name, side):
    return infer_and_train(ModelCreator.create_model(name), normal(2, 3, side, side))


def segment(name):
    model = ModelCreator.create_model(name, pretrained_backbone=False)
    return infer_and_train(model, normal(2, 3, 64, 64))


def detector(name):
    options = {"pretrained_backbone": False, "num_classes": 3, **DETECTORS[name]}
    return seeded(ModelCreator.create_model(name, **options))


def detect(name):
    (found,) = detector(name).eval()([normal(3, 64, 80).sigmoid()])
    assert_finite(found)
    assert len(found["boxes"]) > 0
    # Further down, rounding decides the order.
    return {key: value[:3] for key, value in found.items()}


def train_detector(name):
    if not TRAINS:
        return
    model = detector(name).train()
    masks = (normal(3, 64, 80) > 0).to(flow.uint8)
    target = {"boxes": flow.tensor(BOXES), "labels": flow.tensor([1, 2, 1]), "masks": masks}
    losses = model([normal(3, 64, 80, seed=i).sigmoid() for i in (0, 1)], [target, target])
    sum(losses.values()).backward()
    assert_finite([losses, [parameter.grad for parameter in model.parameters()]])


def load_from_the_cache():
    """The path of `pretrained=True`, after its download."""
    with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as cache:
        (folder := Path(source, "net")).mkdir()
        flow.save(seeded(flow.nn.Linear(3, 2)).state_dict(), str(folder))
        shutil.make_archive(f"{cache}/net", "zip", source, "net")
        return [flowvision.models.load_state_dict_from_url("net.zip", cache) for _ in range(2)]


add("models.load_state_dict_from_url", load_from_the_cache)
for side, names in CLASSIFIERS.items():
    for name in names.split():
        add(f"models.{name}", classify, name, side)
add("models.fast_neural_style", classify, "fast_neural_style", 32)
for name in SEGMENTERS.split():
    add(f"segmentation.{name}", segment, name)
for name in DETECTORS:
    add(f"detection.{name}", detect, name)
    add(f"detection.{name} training", train_detector, name)

IMAGES = {
    "PIL": photo,
    "uint8": lambda: flow.tensor(np.array(photo())).permute(2, 0, 1),
    "float32": lambda: transforms.ToTensor()(photo()),
}
# Each draws nothing, or has only one outcome.
TRANSFORMS = {
    "CenterCrop": [24],
    "ColorJitter": [(1.3, 1.3)],
    "FiveCrop": [16],
    "GaussianBlur": [3, 0.8],
    "Grayscale": [3],
    "Pad": [(1, 2), 7],
    "RandomAffine": [(20, 20)],
    "RandomGrayscale": [1],
    "RandomHorizontalFlip": [1],
    "RandomRotation": [(20, 20)],
    "RandomVerticalFlip": [1],
    "Resize": [24],
    "TenCrop": [16],
}
RANDOM_TRANSFORMS = {
    "ColorJitter": [0.4, 0.4, 0.4, 0.1],
    "RandomAffine": [20, (0.1, 0.1), (0.8, 1.2), 10],
    "RandomApply": [[transforms.CenterCrop(8)]],
    "RandomChoice": [[transforms.CenterCrop(8), transforms.Resize(8)]],
    "RandomCrop": [24, 4],
    "RandomOrder": [[transforms.CenterCrop(8), transforms.Resize(8)]],
    "RandomResizedCrop": [24],
}
IMAGE_FUNCTIONS = {
    "adjust_contrast": [1.4],
    "adjust_hue": [-0.2],
    "adjust_saturation": [0.5],
    "center_crop": [[50, 30]],
    "pad": [[1, 2, 3, 4], 0, "reflect"],
    "resize": [[20, 30], transforms.InterpolationMode.NEAREST],
    "resized_crop": [2, 3, 20, 20, [30, 30], transforms.InterpolationMode.BICUBIC],
    "rotate": [30, transforms.InterpolationMode.BILINEAR, True, None, [1, 1, 1]],
}


def transform(name, args, image):
    return getattr(transforms, name)(*args)(image())


def transform_randomly(name, args, image):
    assert_finite(transform(name, args, image))


def apply_function(name, args, image):
    return getattr(transforms.functional, name)(image(), *args)


for kind, image in IMAGES.items():
    for name, args in TRANSFORMS.items():
        add(f"transforms.{name} {kind}", transform, name, args, image)
    for name, args in RANDOM_TRANSFORMS.items():
        add(f"transforms.{name} random {kind}", transform_randomly, name, args, image)
    for name, args in IMAGE_FUNCTIONS.items():
        add(f"transforms.{name} {kind}", apply_function, name, args, image)
for name, args, kind in [
    ("ConvertImageDtype", [flow.float32], "uint8"),
    ("ConvertImageDtype", [flow.uint8], "float32"),
    ("Normalize", [(0.4, 0.5, 0.6), (0.2, 0.3, 0.4)], "float32"),
    ("PILToTensor", [], "PIL"),
    ("Solarization", [1], "PIL"),
    ("ToNumpy", [], "PIL"),
    ("ToPILImage", [], "float32"),
    ("ToPILImage", [], "uint8"),
]:
    add(f"transforms.{name} {kind}", transform, name, args, IMAGES[kind])


def write_image_folder(root):
    for number in range(4):
        (root / f"class{number % 2}").mkdir(exist_ok=True)
        photo().rotate(30 * number).save(root / f"class{number % 2}" / f"{number}.png")
    return datasets.ImageFolder(str(root), transforms.ToTensor())


def write_mnist(root):
    (raw := root / "MNIST" / "raw").mkdir(parents=True)
    pixels = np.array(photo().convert("L").resize((28, 4 * 28))).tobytes()
    for part in ("train", "t10k"):
        (raw / f"{part}-images-idx3-ubyte").write_bytes(
            struct.pack(">4i", 2051, 4, 28, 28) + pixels
        )
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2i4B", 2049, 4, 3, 1, 4, 1))
    return datasets.MNIST(str(root), transform=transforms.ToTensor())


def write_cifar(root):
    class Unchecked(datasets.CIFAR10):
        train_list, test_list = (("batch", None),), ()
        meta = datasets.CIFAR10.meta | {"md5": None}

    (folder := root / Unchecked.base_folder).mkdir()
    pixels = np.array(photo().resize((32, 4 * 32))).reshape(4, -1)
    (folder / "batch").write_bytes(pickle.dumps({"data": pixels, "labels": [0, 1, 1, 0]}))
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": ["cat", "dog"]}))
    return Unchecked(str(root), transform=transforms.ToTensor())


def read_batches(write):
    with tempfile.TemporaryDirectory() as root:
        return list(DataLoader(write(Path(root)), 3))


def read_fake_data():
    fake = datasets.FakeData(4, (3, 8, 8), transform=transforms.ToTensor())
    assert flow.equal(fake[1][0], fake[1][0])
    assert_finite(list(DataLoader(fake, 3)))


add("datasets.ImageFolder", read_batches, write_image_folder)
add("datasets.MNIST", read_batches, write_mnist)
add("datasets.CIFAR10", read_batches, write_cifar)
add("datasets.FakeData", read_fake_data)


def mix(mode, cutmix_alpha):
    mixup = data.Mixup(1, cutmix_alpha, mode=mode, num_classes=5)
    return mixup(normal(4, 3, 8, 8), flow.tensor([0, 3, 1, 4]))


def augment(policy, erasing):
    options = {"auto_augment": policy, "re_prob": 1, "re_mode": erasing}
    pipeline = data.create_transform(24, is_training=True, **options)
    assert_finite([pipeline(photo()) for _ in range(20)])


for mode in ("batch", "pair", "elem"):
    add(f"data.Mixup {mode}", mix, mode, 0)
    add(f"data.Mixup {mode} with cuts", mix, mode, 1)
for policy, erasing in [("rand-m9-mstd0.5", "pixel"), ("augmix-m5", "rand"), ("original", "const")]:
    add(f"data.create_transform {policy}", augment, policy, erasing)
add("data.create_transform eval", lambda: data.create_transform(24)(photo()))


def schedule(name, *args):
    """The weights along a run, through a state dict and with noise at the end."""
    model = seeded(flow.nn.Linear(3, 2))
    optimizer = flow.optim.SGD(model.parameters(), lr=0.1)
    rates = getattr(scheduler, name)(optimizer, *args, warmup_t=2, noise_range_t=7)
    for epoch in range(7):
        rates.step(epoch)
        model(normal(4, 3)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        rates.load_state_dict(rates.state_dict())
    rates.step(7)
    assert_finite(optimizer.param_groups[0]["lr"])
    return model.weight


for name, args in {
    "CosineLRScheduler": [9],
    "LinearLRScheduler": [9, 0.1],
    "MultiStepLRScheduler": [[3, 5], 0.5],
    "PolyLRScheduler": [9],
    "StepLRScheduler": [2, 0.5],
    "TanhLRScheduler": [9],
}.items():
    add(f"scheduler.{name}", schedule, name, *args)


def run_layer(name, *args):
    return infer_and_train(getattr(layers, name)(*args), normal(2, 32, 8, 8).requires_grad_())


for name in """BAMModule CbamModule CoordAttModule ConvMlp EcaModule FrozenBatchNorm2d GCTModule
    GlobalContext LayerNorm2d NonLocalAttn SEModule""".split():  # noqa: SIM905
    add(f"layers.{name}", run_layer, name, 32)
for name, args in {
    "Conv2dSame": [32, 4, 3, 2],
    "DropBlock": [3, 0.2],
    "DropPath": [0.2],
    "Dynamic_conv2d": [32, 4, 3],
    "GluMlp": [8],
    "Mlp": [8],
    "PatchEmbed": [8, 4, 32, 6],
    "StochasticDepth": [0.2, "row"],
    "hard_sigmoid": [False],
    "hard_swish": [False],
}.items():
    add(f"layers.{name}", run_layer, name, *args)


def differentiate(function, first, *rest):
    result = function(first.requires_grad_(), *rest)
    result.sum().backward()
    return result, first.grad


def compare_boxes(package, name):
    boxes = flow.tensor(BOXES)
    return differentiate(getattr(getattr(flowvision, package), name), boxes, boxes.flip(0) + 1)


def use_boxes():
    ops, boxes, scores = flowvision.ops, flow.tensor(BOXES), flow.tensor([0.5, 0.9, 0.7])
    return [
        ops.nms(boxes, scores, 0.5),
        ops.batched_nms(boxes, scores, flow.tensor([0, 1, 1]), 0.5),
        ops.box_convert(boxes, "xyxy", "cxcywh"),
        ops.clip_boxes_to_image(boxes, (30, 50)),
        ops.remove_small_boxes(boxes, 31),
        ops.masks_to_boxes(normal(2, 9, 9) > 1.5),
    ]


def score(criterion, soft):
    target = normal(4, 5, seed=1).softmax(1)
    return differentiate(criterion, normal(4, 5), target if soft else target.argmax(1))


for name in ("box_iou", "complete_box_iou", "distance_box_iou", "generalized_box_iou"):
    add(f"ops.{name}", compare_boxes, "ops", name)
add("ops on boxes", use_boxes)
add("layers.generalized_box_iou_loss", compare_boxes, "layers", "generalized_box_iou_loss")
add("layers.sigmoid_focal_loss", score, layers.sigmoid_focal_loss, soft=True)
add("loss.LabelSmoothingCrossEntropy", score, loss.LabelSmoothingCrossEntropy(), soft=False)
add("loss.SoftTargetCrossEntropy", score, loss.SoftTargetCrossEntropy(), soft=True)


def clip_and_average(mode):
    model = seeded(flow.nn.Linear(3, 2))
    average = utils.ModelEmaV2(model, decay=0.5)
    model(normal(4, 3)).square().sum().backward()
    utils.dispatch_clip_grad(list(model.parameters()), 0.1, mode)
    flow.optim.SGD(model.parameters(), lr=1).step()
    average.update(model)
    return average.module.state_dict()


def save_grid():
    utils.save_image(normal(5, 3, 6, 6), stream := io.BytesIO(), format="png", normalize=True)
    return Image.open(stream)


for mode in ("norm", "value", "agc"):
    add(f"utils.dispatch_clip_grad {mode}", clip_and_average, mode)
add("utils.save_image", save_grid)
add("utils.accuracy", lambda: utils.accuracy(normal(4, 5), flow.tensor([0, 3, 1, 4]), (1, 3)))
add(
    "utils.draw_bounding_boxes",
    lambda: utils.draw_bounding_boxes(IMAGES["uint8"](), flow.tensor(BOXES)),
)


def run(name):
    random.seed(0)
    np.random.seed(0)
    flow.manual_seed(0)
    result = arrays(CHECKS[name]())
    assert_finite(result)
    return result


def record(names, folder):
    """In real OneFlow: write a file for each check that has none. A failure leaves it empty."""
    for name in names:
        if not (path := folder / name).exists():
            path.touch()
            with contextlib.suppress(Exception):
                path.write_bytes(pickle.dumps(run(name)))


def largest_error(ours, theirs):
    """As a fraction of each result's largest element. Integer pixels may round the other way."""
    kinds = [[(array.shape, array.dtype) for array in side] for side in (ours, theirs)]
    assert kinds[0] == kinds[1], kinds
    errors = [
        (np.abs(a.astype(float) - b).max() - (a.dtype == "uint8")) / (np.abs(b).max() or 1)
        for a, b in zip(ours, theirs)
        if a.size
    ]
    return max([0, *errors])


def judge(name, recording):
    """Whether the check passes, and a remark."""
    if name in BROKEN:
        return True, f"not run: {BROKEN[name]}"
    try:
        with flow.engine.use_executor("numpy"):
            ours = run(name)
        if not (ours and recording.exists()):
            return True, ""
        if name in UNLIKE_ONEFLOW:
            return True, f"not compared: {UNLIKE_ONEFLOW[name]}"
        if not recording.stat().st_size:
            return True, "OneFlow fails"
        error = largest_error(ours, pickle.loads(recording.read_bytes()))
        return error < TOLERANCE, f"{error:.0e} from OneFlow"
    except Exception:
        return False, traceback.format_exc(limit=-6)


def refuse_downloads(event, args):
    if event == "urllib.Request":
        raise RuntimeError(f"a check tried to download {args[0]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'transforms.*'")
    parser.add_argument("--oneflow", metavar="PYTHON", help="compare with this one's OneFlow")
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    sys.addaudithook(refuse_downloads)
    names = [name for name in CHECKS if any(fnmatch.fnmatch(name, p) for p in options.patterns)]
    if options.record:
        return record(names, options.record)

    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        command = [options.oneflow, "-E", __file__, "--record", folder, *options.patterns]
        # OneFlow aborts on some checks, and each new process goes on after the last one.
        while options.oneflow and (done := len(os.listdir(folder))) < len(names):
            errors = subprocess.run(command, capture_output=True, text=True).stderr
            if len(os.listdir(folder)) == done:
                sys.exit(f"{options.oneflow} cannot run the checks:\n{errors}")
        for name in names:
            passed, remark = judge(name, Path(folder, name))
            failures += not passed
            print("ok  " if passed else "FAIL", name, remark, flush=True)
    print(f"{len(names) - failures} passed, {failures} failed")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
