"""Three classifiers of uint8 pictures, as ONNX files and in PyTorch, with the same random weights.

Batch norm is taken as folded into the convolutions, on both sides. A rehearsal's networks have
pictures of 64 pixels and an eighth of the channels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_writer as onnx
from numpy.typing import NDArray

MEAN = np.reshape([124, 116, 104], (3, 1, 1))
SCALE = np.reshape([1 / 58, 1 / 57, 1 / 57], (3, 1, 1))
CLASSES = 1000


@dataclass(frozen=True)
class Value:
    name: str
    channels: int
    size: int


@dataclass(frozen=True)
class Conv:
    channels: int
    size: int  # of the input
    filters: int
    kernel: int
    stride: int
    groups: int


@dataclass(frozen=True)
class Layer:
    """Reads the values that `inputs` name, and gives the one that `name` does."""

    name: str
    op: str
    inputs: list[str]
    conv: Conv | None = None


class Network:
    """Its layers start from "x", the normalised picture, and end in "logits"."""

    def __init__(self, name: str, rehearsal: bool) -> None:
        self.name = name
        self.size, self._thinning = (64, 8) if rehearsal else (224, 1)
        self.layers: list[Layer] = []
        self._weights: dict[str, NDArray[Any]] = {}
        self._random = np.random.default_rng(0)
        features = NETWORKS[name](self, Value("x", 3, self.size))
        flat = self.add("Flatten", self.add("GlobalAveragePool", features))
        self._weights["head"] = self._normal((CLASSES, flat.channels), 0.5**0.5)
        self.layers.append(Layer("logits", "Gemm", [flat.name, "head"]))

    def add(self, op: str, x: Value, *others: Value) -> Value:
        if op == "Identity":
            return x
        name = f"v{len(self.layers)}"
        self.layers.append(Layer(name, op, [one.name for one in (x, *others)]))
        size = {"MaxPool": x.size // 2, "GlobalAveragePool": 1}.get(op, x.size)
        return Value(name, x.channels, size)

    def width(self, channels: int) -> int:
        return channels // self._thinning

    def conv(
        self,
        x: Value,
        filters: int,
        activation: str,
        kernel: int = 1,
        stride: int = 1,
        groups: int = 1,
        gain: float = 1,
    ) -> Value:
        name = f"v{len(self.layers)}"
        conv = Conv(x.channels, x.size, filters, kernel, stride, groups)
        self.layers.append(Layer(name, "Conv", [x.name, f"{name}.w", f"{name}.b"], conv))
        shape = filters, x.channels // groups, kernel, kernel
        self._weights[f"{name}.w"] = self._normal(shape, gain)
        self._weights[f"{name}.b"] = self._random.uniform(-0.1, 0.1, filters)
        return self.add(activation, Value(name, filters, x.size // stride))

    def write(self, folder: Path, dtype: str) -> None:
        nodes = [
            onnx.node("Cast", ["pictures"], "levels", to=onnx.DTYPES[dtype]),
            onnx.node("Sub", ["levels", "mean"], "centred"),
            onnx.node("Mul", ["centred", "scale"], "x"),
        ]
        for layer in self.layers:
            nodes += _in_onnx(layer)
        constants = {"mean": MEAN, "scale": SCALE, "zero": np.array(0), "six": np.array(6)}
        tensors = [
            onnx.tensor(name, values.astype(np.float16).astype(dtype))
            for name, values in (constants | self._weights).items()
        ]
        pictures = onnx.batch_of("pictures", "uint8", [3, self.size, self.size])
        logits = onnx.batch_of("logits", dtype, [CLASSES])
        folder.mkdir(exist_ok=True)
        (folder / f"{self.name}.onnx").write_bytes(onnx.model(nodes, tensors, pictures, logits))

    def in_pytorch(self, device: str, dtype: Any) -> Callable[[Any], Any]:
        """Channels-last. It takes normalised pictures on the device, and gives logits there."""
        import torch
        import torch.nn.functional as F

        weights = {}
        for name, values in self._weights.items():
            weight = torch.from_numpy(values.astype(np.float16)).to(device, dtype)
            last = weight.ndim == 4
            weights[name] = weight.contiguous(memory_format=torch.channels_last) if last else weight
        functions: dict[str, Callable[..., Any]] = {
            "Mul": torch.mul,
            "Add": torch.Tensor.add_,
            "Relu": torch.relu_,
            "Relu6": lambda x: F.relu6(x, inplace=True),
            "Silu": lambda x: F.silu(x, inplace=True),
            "Sigmoid": torch.sigmoid_,
            "MaxPool": lambda x: F.max_pool2d(x, 3, 2, 1),
            "GlobalAveragePool": lambda x: F.adaptive_avg_pool2d(x, 1),
            "Flatten": lambda x: x.flatten(1),
            "Gemm": F.linear,
        }

        def forward(x: Any) -> Any:
            values = weights | {"x": x}
            for layer in self.layers:
                operands = [values[name] for name in layer.inputs]
                if conv := layer.conv:
                    window = conv.stride, conv.kernel // 2, 1, conv.groups
                    values[layer.name] = F.conv2d(*operands, *window)
                else:
                    values[layer.name] = functions[layer.op](*operands)
            return values["logits"]

        return forward

    def _normal(self, shape: tuple[int, ...], gain: float) -> NDArray[Any]:
        spread = gain * (2 / int(np.prod(shape[1:]))) ** 0.5
        return np.asarray(self._random.standard_normal(shape, "f") * spread)


def _in_onnx(layer: Layer) -> list[bytes]:
    name, inputs = layer.name, layer.inputs
    if layer.op == "Silu":
        gate = f"{name}.gate"
        return [onnx.node("Sigmoid", inputs, gate), onnx.node("Mul", [*inputs, gate], name)]
    if layer.op == "Relu6":
        return [onnx.node("Clip", [*inputs, "zero", "six"], name)]
    attributes: dict[str, Any] = {
        "MaxPool": {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4},
        "Gemm": {"transB": 1},
    }
    if conv := layer.conv:
        pads = [conv.kernel // 2] * 4
        attributes["Conv"] = {"strides": [conv.stride] * 2, "pads": pads, "group": conv.groups}
    return [onnx.node(layer.op, inputs, name, **attributes.get(layer.op, {}))]


def _resnet50(net: Network, x: Value) -> Value:
    x = net.add("MaxPool", net.conv(x, net.width(64), "Relu", 7, 2))
    for stage, blocks in enumerate([3, 4, 6, 3]):
        inner = net.width(64 << stage)
        for block in range(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            y = net.conv(net.conv(x, inner, "Relu"), inner, "Relu", 3, stride)
            # Weak residual branches keep sixteen sums within float16's range.
            y = net.conv(y, 4 * inner, "Identity", gain=0.25)
            if block == 0:
                x = net.conv(x, 4 * inner, "Identity", 1, stride)
            x = net.add("Relu", net.add("Add", y, x))
    return x


def _inverted(
    activation: str, excites: bool, *stages: tuple[int, int, int, int, int]
) -> Callable[[Network, Value], Value]:
    """Each stage is its expansion, filters, blocks, first stride and kernel."""

    def build(net: Network, x: Value) -> Value:
        x = net.conv(x, net.width(32), activation, 3, 2)
        for expansion, filters, blocks, stride, kernel in stages:
            for block in range(blocks):
                wide = expansion * x.channels
                y = net.conv(x, wide, activation) if expansion > 1 else x
                y = net.conv(y, wide, activation, kernel, 1 if block else stride, wide)
                if excites:
                    mean = net.add("GlobalAveragePool", y)
                    squeezed = net.conv(mean, max(x.channels // 4, 1), activation)
                    y = net.add("Mul", y, net.conv(squeezed, wide, "Sigmoid", gain=0.25))
                # The gate about halves what passes it.
                gain = 0.25 if block else 1.4 if excites else 0.7
                y = net.conv(y, net.width(filters), "Identity", gain=gain)
                x = net.add("Add", y, x) if block else y
        return net.conv(x, net.width(1280), activation)

    return build


# fmt: off
NETWORKS = {
    "resnet50": _resnet50,
    "mobilenet_v2": _inverted(
        "Relu6", False, (1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 32, 3, 2, 3), (6, 64, 4, 2, 3),
        (6, 96, 3, 1, 3), (6, 160, 3, 2, 3), (6, 320, 1, 1, 3)),
    "efficientnet_b0": _inverted(
        "Silu", True, (1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 40, 2, 2, 5), (6, 80, 3, 2, 3),
        (6, 112, 3, 1, 5), (6, 192, 4, 2, 5), (6, 320, 1, 1, 3)),
}
# fmt: on
