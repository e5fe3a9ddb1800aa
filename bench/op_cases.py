"""Single ops. Our time is the reply's compute time; a peer's is its call in this process."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import torch
from torch.nn import functional

import convserve
from contest import Case, Timer, Timers, timed
from peers import Array, agree, session, to_torch

DTYPES = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
TOLERANCE = {"float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}
FORMATS = ("contiguous", "channels_last")

# Input shape, filters, kernel, stride, padding, groups.
CONVOLUTIONS = {
    "ResNet stem 7x7/2, 3 to 64, 224": ((1, 3, 224, 224), 64, 7, 2, 3, 1),
    "ResNet 3x3, 64 to 64, 56": ((1, 64, 56, 56), 64, 3, 1, 1, 1),
    "ResNet 1x1, 256 to 64, 56": ((1, 256, 56, 56), 64, 1, 1, 0, 1),
    "ResNet 3x3/2, 128 to 256, 28": ((1, 128, 28, 28), 256, 3, 2, 1, 1),
    "ResNet 3x3, 512 to 512, 7": ((1, 512, 7, 7), 512, 3, 1, 1, 1),
    "MobileNet depthwise 3x3, 144, 56": ((1, 144, 56, 56), 144, 3, 1, 1, 144),
    "MobileNet 1x1, 96 to 576, 14": ((1, 96, 14, 14), 576, 1, 1, 0, 1),
    "4x4/2, 48 to 40, 37x53, batch 4": ((4, 48, 37, 53), 40, 4, 2, 1, 1),
    "photo filter 3x3, 3 to 3, 427x640": ((1, 3, 427, 640), 3, 3, 1, 1, 1),
}
# Input shape, kernel, stride, padding.
UNFOLDS = {
    "3x3, 64x56x56": ((1, 64, 56, 56), 3, 1, 1),
    "2x2, 48x37x53": ((1, 48, 37, 53), 2, 1, 0),
    "3x3/2, 48x37x53": ((1, 48, 37, 53), 3, 2, 1),
    "7x7/2, 8x3x224x224": ((8, 3, 224, 224), 7, 2, 3),
    "16x16/16, 8x3x224x224": ((8, 3, 224, 224), 16, 16, 0),
}
COSTLY = ["gelu", "silu", "mish", "tanh", "softplus", "elu"]
CHEAP = ["celu", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "logsigmoid", "relu"]
CHEAP += ["relu6", "selu", "sigmoid", "softsign", "abs", "exp", "round", "sqrt"]
IMAGE = (1, 64, 56, 56)


def data(shape: tuple[int, ...], dtype: str, memory_format: str = "contiguous") -> Array:
    generator = np.random.default_rng(shape)
    if dtype in DTYPES:
        array = generator.standard_normal(shape, np.float32).astype(DTYPES[dtype])
    else:
        # Seven bits, so that ONNX Runtime does not saturate on a CPU without VNNI.
        array = (generator.integers(0, 128, shape) - (64 if dtype == "int8" else 0)).astype(dtype)
    if memory_format == "contiguous":
        return array
    return np.ascontiguousarray(array.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


def computing(call: Callable[..., Array]) -> Timer:
    def timer() -> float:
        stats: list[convserve.Stats] = []
        call(on_stats=stats.append)
        return stats[0].compute_seconds

    return timer


def cold(work: Callable[[], object]) -> Timer:
    """A request's tensors are in no cache of the core that computes, so the peer's leave theirs."""
    sweep, timer = torch.zeros(1 << 20), timed(work)

    def after_sweep() -> float:
        sweep.add_(1)
        return timer()

    return after_sweep


class OpCases:
    """Each method checks that the outputs agree, and returns the timers."""

    def __init__(self, client: convserve.Client, threads: int) -> None:
        self._client = client
        self._threads = threads

    def __iter__(self) -> Iterator[Case]:
        bind = functools.partial
        for dtype in ("float32", "float16"):
            for name in UNFOLDS:
                yield f"unfold, {dtype}", name, bind(self._unfold, name, dtype)
        for dtype in DTYPES:
            for group, names in [("costly activations", COSTLY), ("other activations", CHEAP)]:
                for name in names:
                    yield f"{group}, {dtype}", name, bind(self._activation, name, dtype)
        for dtype in ("float32", "float16"):
            for shape in (IMAGE, (1, 3, 224, 224)):
                for layout in FORMATS:
                    name = f"{dtype} {'x'.join(map(str, shape[1:]))}, from {layout}"
                    yield "pad", name, bind(self._pad, data(shape, dtype, layout))
                    yield "layout change", name, bind(self._clone, shape, dtype, layout)
        for dtype in DTYPES:
            for name in CONVOLUTIONS:
                for layout in FORMATS:
                    make = bind(self._conv2d, name, dtype, layout)
                    yield f"conv2d, {dtype}", f"{name}, {layout}", make
        for name in CONVOLUTIONS:
            yield "quantized conv2d", name, bind(self._quantized, name)

    def _copies(self, output: Array) -> dict[str, list[Timer]]:
        """Of as many bytes: repeated here, in a warm cache, and in the server, as a request is."""
        source = np.ones(output.nbytes, np.uint8)
        return {
            "a warm copy": [timed(functools.partial(np.copyto, source.copy(), source))],
            "a served copy": [computing(functools.partial(self._client.clone, source))],
        }

    def _unfold(self, name: str, dtype: str) -> Timers:
        shape, kernel, stride, padding = UNFOLDS[name]
        x = data(shape, dtype)
        ours = functools.partial(self._client.unfold, x, kernel, 1, padding, stride)
        theirs = functools.partial(functional.unfold, to_torch(x), kernel, 1, padding, stride)
        agree(name, ours(), theirs(), 0)
        return computing(ours), {"PyTorch": [cold(theirs)], **self._copies(ours())}

    def _activation(self, name: str, dtype: str) -> Timers:
        x = np.abs(data(IMAGE, dtype)) if name == "sqrt" else data(IMAGE, dtype)
        ours = functools.partial(self._client.activation, x, name)
        function = getattr(functional, name, None) or getattr(torch, name)
        theirs = functools.partial(function, to_torch(x))
        agree(name, ours(), theirs(), TOLERANCE[dtype])
        return computing(ours), {"PyTorch": [cold(theirs)]}

    def _pad(self, x: Array) -> Timers:
        ours = functools.partial(self._client.pad, x, top=1, left=1, bottom=1, right=1)
        theirs = functools.partial(functional.pad, to_torch(x), (1, 1, 1, 1))
        agree("pad", ours(), theirs(), 0)
        return computing(ours), {"PyTorch": [cold(theirs)], **self._copies(ours())}

    def _clone(self, shape: tuple[int, ...], dtype: str, layout: str) -> Timers:
        x = data(shape, dtype, layout)
        other: Any = "channels_last" if layout == "contiguous" else "contiguous"
        ours = functools.partial(self._client.clone, x, memory_format=other)
        wanted = torch.channels_last if layout == "contiguous" else torch.contiguous_format
        theirs = functools.partial(to_torch(x).contiguous, memory_format=wanted)
        agree("clone", ours(), theirs(), 0)
        return computing(ours), {"PyTorch": [cold(theirs)], **self._copies(x)}

    def _our_conv2d(self, name: str, dtype: str, layout: str) -> tuple[Any, list[Array]]:
        shape, filters, kernel, stride, padding, groups = CONVOLUTIONS[name]
        x = data(shape, dtype, layout)
        weight = data((filters, shape[1] // groups, kernel, kernel), dtype, layout)
        bias = data((filters,), dtype)
        stored = self._client.put(weight), self._client.put(bias)
        call = functools.partial(self._client.conv2d, x, *stored, stride, padding, 1, groups)
        return call, [x, weight, bias]

    def _conv2d(self, name: str, dtype: str, layout: str) -> Timers:
        *_, stride, padding, groups = CONVOLUTIONS[name]
        ours, arrays = self._our_conv2d(name, dtype, layout)
        # PyTorch takes up to a hundred times longer in float16, so it only checks that answer.
        tensors = [to_torch(a.astype(np.float32) if dtype == "float16" else a) for a in arrays]
        theirs = functools.partial(functional.conv2d, *tensors, stride, padding, 1, groups)
        agree(name, ours(), theirs(), TOLERANCE[dtype])
        if dtype != "float16":
            return computing(ours), {"PyTorch": [timed(theirs)]}
        wide, _ = self._our_conv2d(name, "float32", layout)
        return computing(ours), {"our float32": [computing(wide)]}

    def _quantized(self, name: str) -> Timers:
        shape, filters, kernel, stride, padding, groups = CONVOLUTIONS[name]
        x = data(shape, "uint8")
        weight = data((filters, shape[1] // groups, kernel, kernel), "int8")
        y_scale = 64 * float(np.sqrt(weight[0].size))
        ours = functools.partial(
            self._client.quantized_conv2d,
            *(x, self._client.put(weight), None, stride, padding, 1, groups),
            x_zero_point=64,
            x_scale=1,
            w_scale=1,
            y_scale=y_scale,
            y_zero_point=128,
        )
        one, zero = np.float32(1), np.int8(0)
        constants = [one, np.uint8(64), weight, one, zero, np.float32(y_scale), np.uint8(128)]
        names = [f"c{i}" for i in range(len(constants))]
        node = onnx.helper.make_node(
            "QLinearConv",
            ["x", *names],
            ["y"],
            strides=[stride] * 2,
            pads=[padding] * 4,
            group=groups,
        )
        graph = onnx.helper.make_graph(
            [node],
            "conv",
            [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.UINT8, shape)],
            [onnx.helper.make_tensor_value_info("y", onnx.TensorProto.UINT8, None)],
            [
                onnx.numpy_helper.from_array(np.asarray(c), n)
                for c, n in zip(constants, names, strict=True)
            ],
        )
        opsets = [onnx.helper.make_opsetid("", 13)]
        model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)
        theirs = functools.partial(
            session(model.SerializeToString(), self._threads).run, None, {"x": x}
        )
        agree(name, ours(), theirs()[0], 0)
        wide, _ = self._our_conv2d(name, "float32", "contiguous")
        return computing(ours), {"ONNX Runtime": [timed(theirs)], "our float32": [computing(wide)]}
