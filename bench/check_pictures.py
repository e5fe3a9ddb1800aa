"""Holds the server's answers for photographs against timm's and transformers', and times the way
from a JPEG to a model's input beside Pillow with torchvision.

    pip install ./client/python torch torchvision timm transformers onnx scikit-image
    python bench/check_pictures.py /tmp/pictures

Each model is exported into that folder once, beside the JSON files of its download.
"""

import argparse
import io
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnx
import skimage.data
import timm.data
import torch
import transformers
from PIL import Image
from torchvision import transforms

import convserve
from target import Target, add_server_argument, require

MODELS = [
    "timm/resnet50.a1_in1k",
    "microsoft/resnet-50",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
]
PHOTOGRAPHS = ["chelsea", "coffee", "astronaut", "rocket", "camera"]
# It computes almost nothing, so a call's time is the picture's.
CORNER = """<ir_version: 10, opset_import: ["": 18]>
graph (float[1,3,224,224] x) => (float[1,3,1,1] y) {
    y = MaxPool<kernel_shape=[1,1], strides=[224,224]>(x)
}"""
TORCHVISION = """{"pretrained_cfg": {"input_size": [3, 224, 224], "interpolation": "bilinear",
    "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}}"""


def jpeg(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90)
    return file.getvalue()


def opened(file: bytes) -> Image.Image:
    return Image.open(io.BytesIO(file)).convert("RGB")


def original(name: str) -> tuple[Any, Callable[[Image.Image], Any]]:
    """The network, which gives logits or an embedding, and its own preparation."""
    if name.startswith("timm/"):
        network = timm.create_model("hf-hub:" + name, pretrained=True)
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
        return network.eval(), lambda picture: prepare(picture)[None]
    embeds = "dinov2" in name
    kind = transformers.AutoModel if embeds else transformers.AutoModelForImageClassification
    network = kind.from_pretrained(name, attn_implementation="eager")
    whole = network.forward
    network.forward = lambda x: whole(x).pooler_output if embeds else whole(x).logits
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    return network.eval(), lambda picture: processor(picture, return_tensors="pt").pixel_values


def compare(args: argparse.Namespace, name: str, files: list[bytes]) -> None:
    network, prepare = original(name)
    own = name.split("/")[1]
    folder = args.folder / own
    if not (folder / "model.onnx").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for file in ["config.json", "preprocessor_config.json"][: 1 if "timm/" in name else 2]:
            shutil.copy(huggingface_hub.hf_hub_download(name, file), folder)
        example = (prepare(opened(files[0])),)
        torch.onnx.export(network, example, folder / "model.onnx", input_names=["x"], dynamo=False)

    cosines, same = [], 0
    flags = [f"--models={args.folder}", f"--load-model={own}"]
    with Target(args.server, *flags) as target, convserve.Client(target.address) as client:
        for photograph in files:
            (ours,) = client.run(own, {"x": convserve.Picture(photograph)}).values()
            with torch.no_grad():
                theirs = network(prepare(opened(photograph))).numpy()
            cosines.append(np.vdot(ours, theirs) / np.linalg.norm(ours) / np.linalg.norm(theirs))
            same += client.classify(own, photograph)[0].index == theirs.argmax()
        cat = client.classify(own, files[0])[0]
    print(f"| {name} | {same} of {len(files)} | {min(cosines):.6f} | {cat.label or cat.index} |")
    require(same == len(files) and min(cosines) >= 0.999, f"{name} differs")


def speed(args: argparse.Namespace, file: bytes) -> None:
    folder = args.folder / "corner"
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(CORNER), folder / "model.onnx")
    (folder / "config.json").write_text(TORCHVISION)
    torch.set_num_threads(1)
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    prepare = transforms.Compose([*steps, transforms.Normalize([0.5] * 3, [0.5] * 3)])
    flags = [f"--models={args.folder}", "--load-model=corner", "--threads=1"]
    ratios, count = [], 200
    with Target(args.server, *flags) as target, convserve.Client(target.address) as client:
        for _ in range(9):
            start = time.process_time()
            for _ in range(count):
                prepare(opened(file))
            theirs = time.process_time() - start
            _, start = target.effort()
            for _ in range(count):
                client.classify("corner", file)
            ours = target.effort()[1] - start
            ratios.append((theirs / ours, ours / count, theirs / count))
    ratio, ours, theirs = statistics.median_low(ratios)
    print(f"\nThe server's whole call takes {ours * 1e3:.2f} ms of a core, and Pillow with")
    print(f"torchvision {theirs * 1e3:.2f} ms: {ratio:.2f} times as long.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_server_argument(parser)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="*", default=MODELS)
    args = parser.parse_args()
    pictures = [Image.fromarray(getattr(skimage.data, name)()) for name in PHOTOGRAPHS]
    print("| Model | The same top class | Least cosine | The cat |\n|---|---|---|---|")
    for name in args.models:
        compare(args, name, [jpeg(picture) for picture in pictures])
    speed(args, jpeg(pictures[1].resize((500, 375))))


if __name__ == "__main__":
    main()
