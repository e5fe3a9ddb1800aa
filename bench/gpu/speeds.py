"""Single ops on tensors that are already on the device, beside PyTorch."""

import math
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from bundle import Bundle
from figures import heading, row, verdict
from networks import Network

FORMATS = {"contiguous": torch.contiguous_format, "channels_last": torch.channels_last}
BATCH = 32


class Case(NamedTuple):
    """A line for time_kernels."""

    op: str
    dtype: str
    format: str
    shape: tuple[int, int, int, int]
    numbers: tuple[int, ...] = ()

    def ours(self) -> str:
        return " ".join(map(str, [self.op, self.dtype, self.format, *self.shape, *self.numbers]))

    def input(self, bundle: Bundle) -> Any:
        x = torch.randn(self.shape, dtype=getattr(torch, self.dtype), device=bundle.device)
        return x.contiguous(memory_format=FORMATS[self.format])


def _seconds_each(bundle: Bundle) -> float:
    return 0.003 if bundle.rehearsal else 0.15


def our_seconds(bundle: Bundle, cases: list[Case]) -> list[float]:
    lines = "".join(case.ours() + "\n" for case in cases)
    printed = bundle.run("time_kernels", bundle.device, _seconds_each(bundle), stdin=lines)
    return [float(line) for line in printed.splitlines()[1:]]


def seconds_per_run(bundle: Bundle, work: Callable[[], object]) -> float:
    """The best of three means, each over runs that are issued back to back and then awaited."""

    def mean(runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            work()
        if not bundle.rehearsal:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / runs

    mean(1)
    runs = 1 + int(_seconds_each(bundle) / 3 / mean(3))
    return min(mean(runs) for _ in range(3))


def _in_pytorch(case: Case, x: Any) -> Callable[[], Any]:
    if case.op == "unfold":
        kernel, stride, padding = case.numbers
        return partial(F.unfold, x, kernel, 1, padding, stride)
    if case.op == "pad":
        return partial(F.pad, x, case.numbers * 4)
    if case.op == "clone":
        [other] = (format for name, format in FORMATS.items() if name != case.format)
        return partial(x.contiguous, memory_format=other)
    return partial(getattr(F, case.op), x)


def _microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:.1f}"


def bandwidth(bundle: Bundle) -> None:
    """Bytes read plus bytes written, where the larger tensor has about 256 MB."""
    size = 2**21 if bundle.rehearsal else 2**28
    source = torch.randint(256, (size,), dtype=torch.uint8, device=bundle.device)
    copy = 2 * size / seconds_per_run(bundle, partial(torch.empty_like(source).copy_, source))

    cases = []
    for dtype, width in ("float16", 2), ("float32", 4):
        shape = (size // width // 2**18, 64, 64, 64)
        cases += [Case(op, dtype, "contiguous", shape) for op in ["relu", "gelu", "silu", "mish"]]
        for format in FORMATS:
            cases += [Case("pad", dtype, format, shape, (1,)), Case("clone", dtype, format, shape)]
            cases.append(
                Case("unfold", dtype, format, (max(shape[0] // 9, 1), *shape[1:]), (3, 1, 1))
            )

    heading("Op and input", "Ours, GB/s", "PyTorch, GB/s", "Ours over a copy", "Target")
    row(f"PyTorch {torch.__version__}'s copy", "", f"{copy / 1e9:.0f}", "", "")
    for case, ours in zip(cases, our_seconds(bundle, cases), strict=True):
        x = case.input(bundle)
        work = _in_pytorch(case, x)
        moved = (x.numel() + work().numel()) * x.element_size()
        rates = [
            f"{moved / seconds / 1e9:.0f}" for seconds in (ours, seconds_per_run(bundle, work))
        ]
        share = moved / ours / copy
        row(case.ours(), *rates, f"{share:.0%}", verdict(bundle, "85%", share >= 0.85))


def unfold(bundle: Bundle) -> None:
    """The windows of ResNet-50's stages, of its first layer, and of a ViT's patches."""
    windows = [(64, 56, 3, 1), (128, 28, 3, 1), (256, 14, 3, 1), (128, 56, 3, 2), (3, 224, 7, 2)]
    batch = 1 if bundle.rehearsal else BATCH
    cases = [
        Case("unfold", "float16", "contiguous", (batch, channels, size, size), (k, stride, k // 2))
        for channels, size, k, stride in windows
    ]
    cases.append(Case("unfold", "float16", "contiguous", (batch, 3, 224, 224), (16, 16, 0)))
    heading("Input; kernel, stride, padding", "Ours, µs", "PyTorch, µs", "Speed-up", "Target")
    for case, ours in zip(cases, our_seconds(bundle, cases), strict=True):
        theirs = seconds_per_run(bundle, _in_pytorch(case, case.input(bundle)))
        times = map(_microseconds, (ours, theirs))
        target = verdict(bundle, "3", theirs >= 3 * ours)
        row(f"{list(case.shape)}; {case.numbers}", *times, f"{theirs / ours:.2f}", target)


def _pytorch_convolution(bundle: Bundle, case: Case) -> float:
    """The faster of PyTorch's plain and fused forms, with cuDNN's search on."""
    kernel, stride, padding, filters = case.numbers
    x = case.input(bundle)
    weight = case._replace(shape=(filters, case.shape[1], kernel, kernel)).input(bundle)
    bias = weight[:, 0, 0, 0].contiguous()
    window = [stride] * 2, [padding] * 2, [1, 1], 1
    forms = [lambda: F.conv2d(x, weight, bias, *window).relu_()]
    if not bundle.rehearsal:
        forms.append(partial(torch.cudnn_convolution_relu, x, weight, bias, *window))
    return min(seconds_per_run(bundle, form) for form in forms)


def convolution(bundle: Bundle) -> None:
    """conv2d, bias and relu on each distinct layer of ResNet-50: float16, channels-last."""
    torch.backends.cudnn.benchmark = True
    batch = 1 if bundle.rehearsal else BATCH
    layers = Counter(
        Case(
            "conv2d",
            "float16",
            "channels_last",
            (batch, conv.channels, conv.size, conv.size),
            (conv.kernel, conv.stride, conv.kernel // 2, conv.filters),
        )
        for layer in Network("resnet50", bundle.rehearsal).layers
        if (conv := layer.conv)
    )
    columns = "Input; kernel, stride, padding, filters", "Layers", "Ours, µs", "PyTorch, µs"
    heading(*columns, "Speed-up", "Target")
    our_total = their_total = logarithms = 0.0
    for case, ours in zip(layers, our_seconds(bundle, list(layers)), strict=True):
        theirs = _pytorch_convolution(bundle, case)
        our_total += layers[case] * ours
        their_total += layers[case] * theirs
        logarithms += math.log(theirs / ours)
        times = map(_microseconds, (ours, theirs))
        row(f"{list(case.shape)}; {case.numbers}", layers[case], *times, f"{theirs / ours:.2f}", "")
    row("Geometric mean", "", "", "", f"{math.exp(logarithms / len(layers)):.2f}", "")
    times = map(_microseconds, (our_total, their_total))
    target = verdict(bundle, "1", their_total >= our_total)
    row("All", layers.total(), *times, f"{their_total / our_total:.2f}", target)
