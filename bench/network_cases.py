"""Networks at batch 1. Our time is the whole call from Python; a peer's is in this process."""

import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

import convserve
from contest import Case, Timers, timed
from export_networks import quantize
from peers import agree, openvino_call, session
from photographs import photographs
from zoo import NETWORKS, TIMED

DENSE = ["resnet18", "resnet50", "unet_full", "yolov8n"]
# Each group's networks, and what follows their names in the folder of models.
GROUPS = {
    "dense networks, fast": (DENSE, "-fast"),
    "dense networks": (DENSE, ""),
    "mobile networks": (["mobilenet_v2", "mobilenet_v3", "efficientnet_b0", "convnext_tiny"], ""),
    "transformers": (["vit_small", "dinov2"], ""),
    "int8 networks": (["resnet50", "mobilenet_v2"], "-QOperator"),
}
FAST = 'parameters { key: "precision" value { string_value: "fast" } }'


def picture(name: str) -> np.ndarray:
    side = 640 if name == "yolov8n" else 224
    return np.ascontiguousarray(photographs(side, side)[:1])


def export(folder: Path, only: str) -> list[str]:
    """Adds the files that are missing, and returns the models that the chosen rows need."""
    needed = []
    for group, (names, suffix) in GROUPS.items():
        for name in filter(lambda name: re.search(only, f"{group}: {name}"), names):
            needed += [name, name + suffix]
            if not (path := folder / f"{name}.onnx").exists():
                torch.manual_seed(0)
                network, example = (
                    (NETWORKS | TIMED)[name]().eval(),
                    torch.from_numpy(picture(name)),
                )
                torch.onnx.export(network, (example,), path, input_names=["input"], dynamo=False)
            if suffix == "-QOperator":
                quantize(path, ["QOperator"])
            if suffix == "-fast" and not (fast := folder / f"{name}-fast").exists():
                fast.mkdir()
                os.link(path, fast / "model.onnx")
                (fast / "config.pbtxt").write_text(FAST)
    return needed


def cases(client: convserve.Client, threads: int, folder: Path) -> Iterator[Case]:
    def prepare(name: str, suffix: str) -> Timers:
        inputs = {"input": picture(name)}
        int8 = suffix == "-QOperator"
        path = folder / f"{name}{suffix if int8 else ''}.onnx"
        ours = functools.partial(client.run, name + suffix, inputs)
        runtime = functools.partial(session(path, threads).run, None, inputs)
        (output,) = ours().values()
        agree(name, output, runtime()[0], 3e-2 if int8 else 1e-4)
        if int8:  # OpenVINO saturates without VNNI, and cannot be told not to.
            floats = functools.partial(client.run, name, inputs)
            return timed(ours), {"ONNX Runtime": [timed(runtime)], "our float32": [timed(floats)]}
        vino = functools.partial(openvino_call(path, threads), inputs)
        agree(name, output, vino()[0], 1e-3)
        each = {"ONNX Runtime": [timed(runtime)], "OpenVINO": [timed(vino)]}
        return timed(ours), each | {"the faster runtime": [timer for (timer,) in each.values()]}

    for group, (names, suffix) in GROUPS.items():
        for name in names:
            yield group, name, functools.partial(prepare, name, suffix)
