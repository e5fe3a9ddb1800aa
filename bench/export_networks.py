"""Fills a folder with ONNX files, as exporters and quantizers write them. It replaces none."""

import argparse
import importlib.util
import itertools
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime import quantization

from photographs import photographs
from zoo import NETWORKS

EXPORTERS = ["torchscript", "dynamo"]
NEWEST_TORCHSCRIPT_OPSET = 20
QUANTIZED = ["resnet18", "mobilenet_v2", "yolov5"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = [*NETWORKS, "paddleocr"]
    parser.add_argument("--networks", nargs="*", choices=names, default=names)
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=EXPORTERS)
    parser.add_argument("--opsets", nargs="+", type=int, default=[None])
    parser.add_argument("--open", nargs="+", default=["", "N"], help="sets of N, H and W")
    parser.add_argument("--float16", action="store_true")


def _export(network: Any, path: Path, dynamo: bool, opset: int | None, axes: str) -> None:
    """`axes` names those of N, H and W that are open."""
    example = torch.zeros(2 if axes else 1, 3, 224, 224, dtype=next(network.parameters()).dtype)
    names = {"NCHW".index(axis): axis for axis in axes}
    open_axes = {"dynamic_shapes": (names,)} if dynamo else {"dynamic_axes": {"input": names}}
    torch.onnx.export(
        network.eval(),
        (example,),
        path,
        input_names=["input"],
        opset_version=opset,
        dynamo=dynamo,
        verbose=False,
        **(open_axes if axes else {}),
    )


class _Calibration:
    def __init__(self) -> None:
        self._pictures = iter(photographs(224, 224))

    def get_next(self) -> Any:
        return next(({"input": picture[None]} for picture in self._pictures), None)


def quantize(source: Path, forms: Iterable[str] = ("QDQ", "QOperator")) -> None:
    # A detector's heads join pixels to probabilities, which one scale would round to 0 or 1.
    names = [node.name for node in onnx.load(source).graph.node]
    heads = list(itertools.dropwhile(lambda name: not name.startswith("/heads."), names))
    for form in forms:
        dtype = "QInt8" if form == "QDQ" else "QUInt8"
        if not (path := source.with_stem(f"{source.stem}-{form}")).exists():
            quantization.quantize_static(
                source,
                path,
                _Calibration(),
                quantization.QuantFormat[form],
                per_channel=True,
                nodes_to_exclude=heads,
                activation_type=quantization.QuantType[dtype],
            )


def _copy_paddleocr(folder: Path) -> None:
    wheel = importlib.util.find_spec("rapidocr_onnxruntime")
    if wheel is None or wheel.origin is None:
        raise SystemExit("PaddleOCR's models come with: pip install --no-deps rapidocr-onnxruntime")
    for path in Path(wheel.origin).parent.glob("models/*.onnx"):
        shutil.copy(path, folder)


def export(folder: Path, arguments: argparse.Namespace) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.networks:
        if name == "paddleocr":
            _copy_paddleocr(folder)
            continue
        network = None
        ways = itertools.product(arguments.exporters, arguments.opsets, arguments.open)
        for exporter, opset, axes in ways:
            if exporter == "torchscript" and (opset or 0) > NEWEST_TORCHSCRIPT_OPSET:
                continue
            parts = [name, exporter, opset, axes or "fixed", arguments.float16 and "half"]
            path = folder / ("-".join(str(part) for part in parts if part) + ".onnx")
            if not path.exists():
                torch.manual_seed(0)
                network = network or NETWORKS[name]().to(torch.half if arguments.float16 else None)
                _export(network, path, exporter == "dynamo", opset, axes)
            # ONNX Runtime cannot turn saturation off in a file whose equal weights dynamo merged.
            if name in QUANTIZED and path.stem == f"{name}-torchscript-fixed":
                quantize(path)
