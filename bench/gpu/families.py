"""A ViT, a YOLO and an int8 ResNet with random weights, as ONNX files. Each takes uint8 pictures.

A rehearsal's have smaller pictures and fewer channels.
"""

from typing import Any

import numpy as np
import onnx_writer as onnx


class Writer:
    def __init__(self, rehearsal: bool) -> None:
        self.size, self.width = (64, 8) if rehearsal else (224, 64)
        self._nodes: list[bytes] = []
        self._tensors: list[bytes] = []
        self._random = np.random.default_rng(0)

    def __call__(self, op: str, *inputs: Any, **attributes: int | list[int]) -> str:
        """Adds a node, and gives its result's name. An input that is no name is a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        self._nodes.append(onnx.node(op, names, f"v{len(self._nodes)}", **attributes))
        return f"v{len(self._nodes) - 1}"

    def normal(self, *shape: int, terms: float = 1) -> Any:
        return self._random.standard_normal(shape, "f") / terms**0.5

    def pictures(self) -> str:
        return self("Mul", self("Sub", self("Cast", "pictures", to=1), 120.0), 1 / 60)

    def finish(self, y: str, sample: list[int]) -> bytes:
        nodes = [*self._nodes, onnx.node("Identity", [y], "y")]
        pictures = onnx.batch_of("pictures", "uint8", [3, self.size, self.size])
        return onnx.model(nodes, self._tensors, pictures, onnx.batch_of("y", "float32", sample))

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"c{len(self._tensors)}"
        self._tensors.append(onnx.tensor(name, array.astype("f") if array.dtype == "d" else array))
        return name


def vit(add: Writer) -> bytes:
    """ViT-S, which takes the mean of its tokens."""
    heads, width, tokens = 6, 6 * add.width, (add.size // 16) ** 2

    def linear(x: str, before: int, after: int) -> str:
        return add(
            "Add", add("MatMul", x, add.normal(before, after, terms=before)), add.normal(after) / 9
        )

    def norm(x: str) -> str:
        return add("LayerNormalization", x, 1 + add.normal(width) / 9, add.normal(width) / 9)

    x = add("Conv", add.pictures(), add.normal(width, 3, 16, 16, terms=768), strides=[16, 16])
    x = add("Transpose", add("Reshape", x, [0, width, tokens]), perm=[0, 2, 1])
    x = add("Add", x, add.normal(tokens, width))
    for _ in range(12):
        all_three = add("Reshape", linear(norm(x), width, 3 * width), [0, tokens, 3, heads, -1])
        all_three = add("Transpose", all_three, perm=[2, 0, 3, 1, 4])
        q, k, v = (add("Gather", all_three, i) for i in range(3))
        scores = add("MatMul", q, add("Transpose", k, perm=[0, 1, 3, 2]))
        y = add("MatMul", add("Softmax", add("Mul", scores, add.width**-0.5)), v)
        y = add("Reshape", add("Transpose", y, perm=[0, 2, 1, 3]), [0, tokens, width])
        x = add("Add", x, linear(y, width, width))
        y = linear(norm(x), width, 4 * width)
        y = add("Mul", add("Mul", y, add("Add", add("Erf", add("Div", y, 2**0.5)), 1.0)), 0.5)
        x = add("Add", x, linear(y, 4 * width, width))
    mean = add("ReduceMean", norm(x), axes=[1], keepdims=0)
    return add.finish(linear(mean, width, 1000), [1000])


def yolo(add: Writer) -> bytes:
    """YOLOv8's blocks and decoding, at two scales."""

    def conv(x: str, before: int, after: int, kernel: int = 1, stride: int = 1) -> str:
        weight = add.normal(after, before, kernel, kernel, terms=before * kernel**2 / 2.5)
        y = add("Conv", x, weight, strides=[stride] * 2, pads=[kernel // 2] * 4)
        return add("Mul", y, add("Sigmoid", y))

    def part(x: str, start: int, end: int) -> str:
        return add("Slice", x, [start], [end], [1])

    levels, width = [add.pictures()], 3
    for after in add.width // 2, add.width, 2 * add.width, 4 * add.width:
        x, half, width = conv(levels[-1], width, after, 3, 2), after // 2, after
        passed = part(x, half, width)
        inner = add("Add", passed, conv(passed, half, half, 3))
        levels.append(conv(add("Concat", part(x, 0, half), passed, inner, axis=1), 3 * half, width))
    pooled = add("MaxPool", levels[4], kernel_shape=[5, 5], pads=[2] * 4)
    larger = add("Concat", add("Resize", pooled, "", [1.0, 1, 2, 2]), levels[3], axis=1)
    heads = [conv(larger, 3 * width // 2, 144), conv(pooled, width, 144)]
    y = add("Concat", *(add("Reshape", head, [0, 144, -1]) for head in heads), axis=2)
    bins = add("Transpose", add("Reshape", part(y, 0, 64), [0, 4, 16, -1]), perm=[0, 2, 1, 3])
    sides = add("Conv", add("Softmax", bins, axis=1), np.linspace(0, 1, 16).reshape(1, 16, 1, 1))
    y = add("Concat", add("Reshape", sides, [0, 4, -1]), add("Sigmoid", part(y, 64, 144)), axis=1)
    return add.finish(y, [84, (add.size // 8) ** 2 + (add.size // 16) ** 2])


def int8_resnet(add: Writer) -> bytes:
    """ResNet-18 in the QDQ form, with a scale for each filter."""

    def rounded(x: str, zero: int = 128) -> str:
        return add(
            "DequantizeLinear", add("QuantizeLinear", x, 0.05, np.uint8(zero)), 0.05, np.uint8(zero)
        )

    def conv(x: str, before: int, after: int, kernel: int, stride: int = 1, gain: float = 1) -> str:
        levels = (30 * add.normal(after, before, kernel, kernel)).clip(-127, 127).astype("i1")
        scales = gain * (1 + add.normal(after) / 20) / 30 / (before * kernel**2 / 2) ** 0.5
        weight = add("DequantizeLinear", levels, scales, axis=0)
        bias = add(
            "DequantizeLinear", (999 * add.normal(after)).astype("i4"), 0.05 * scales, axis=0
        )
        return add("Conv", x, weight, bias, strides=[stride] * 2, pads=[kernel // 2] * 4)

    width = add.width
    x = rounded(conv(rounded(add.pictures()), 3, width, 7, 2), 0)
    x = rounded(add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 0)
    for stride in 1, 1, 2, 1, 2, 1, 2, 1:
        before, width = width, width * stride
        y = rounded(conv(rounded(conv(x, before, width, 3, stride), 0), width, width, 3, gain=0.3))
        x = rounded(conv(x, before, width, 1, 2)) if stride == 2 else x
        x = rounded(add("Add", x, y), 0)
    logits = conv(rounded(add("GlobalAveragePool", x), 0), width, 1000, 1)
    return add.finish(add("Flatten", logits), [1000])


# Each with the greatest difference from the CPU that it may show, over its largest output.
FAMILIES = {"vit": (vit, 1e-3), "yolo": (yolo, 1e-3), "int8_resnet": (int8_resnet, 5e-2)}
