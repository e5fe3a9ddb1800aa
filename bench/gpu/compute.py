"""The device's own time for whole networks: beside PyTorch, and with each of our means left out."""

from functools import partial
from pathlib import Path

import torch
from bundle import Bundle
from figures import heading, row, verdict
from networks import NETWORKS, Network
from speeds import seconds_per_run


def _batches(bundle: Bundle) -> list[int]:
    return [1, 2 if bundle.rehearsal else 64]


def _our_milliseconds(bundle: Bundle, network: Network, dtype: str, flags: str) -> list[float]:
    """The server's compute stage for lone calls, which includes preparing the pictures."""
    folder = Path(f"{network.name}_{dtype}")
    if not folder.exists():
        network.write(folder, dtype)
    times = []
    # Tuning takes the largest batch first, and then a batch of 1.
    with bundle.server("--models", folder, "--gpu-tuning", "8s", *flags.split()) as server:
        server.await_tuning()
        for batch in _batches(bundle):
            pictures = f"random:{batch},3,{network.size},{network.size}:uint8"
            [result] = bundle.bench(server, f"run {network.name} {pictures} --concurrency 1", 0.6)
            times.append(result["stage_ms"]["compute"])
    return times


def _pytorch_milliseconds(bundle: Bundle, network: Network, dtype: str, batch: int) -> float:
    """With cuDNN's search and as one CUDA graph, on pictures that are prepared already."""
    forward = network.in_pytorch(bundle.device, getattr(torch, dtype))
    x = torch.randn(batch, 3, network.size, network.size, device=bundle.device)
    work = partial(forward, x.to(getattr(torch, dtype), memory_format=torch.channels_last))
    with torch.inference_mode():
        work()
        if bundle.rehearsal:
            return 1e3 * seconds_per_run(bundle, work)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        return 1e3 * seconds_per_run(bundle, graph.replay)


def beside_pytorch(bundle: Bundle) -> None:
    torch.backends.cudnn.benchmark = True
    cases = [(name, "float16", "fast") for name in NETWORKS]
    cases += [("resnet50", "float32", precision) for precision in ("exact", "fast")]
    heading("Network", "Batch", "Ours, ms", "PyTorch, ms", "Speed-up", "Target")
    for name, dtype, precision in cases:
        network = Network(name, bundle.rehearsal)
        tf32 = precision == "fast"
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32
        times = _our_milliseconds(bundle, network, dtype, f"--precision {precision}")
        for batch, ours in zip(_batches(bundle), times, strict=True):
            theirs = _pytorch_milliseconds(bundle, network, dtype, batch)
            figures = f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.2f}"
            target = verdict(bundle, "1.2", theirs >= 1.2 * ours)
            row(f"{name}, {dtype}, {precision}", batch, *figures, target)


def switches(bundle: Bundle) -> None:
    """What replay, tuning and `fast` are each worth. Each row changes one thing from the first."""
    heading("Network, in float16", "Flag", *(f"Batch {n}, ms (ratio)" for n in _batches(bundle)))
    for name, changes in [
        ("resnet50", ["--gpu-replay off", "--gpu-tuning 0"]),
        ("efficientnet_b0", ["--precision exact"]),
    ]:
        network = Network(name, bundle.rehearsal)
        first: list[float] = []
        for change in ["", *changes]:
            times = _our_milliseconds(bundle, network, "float16", f"--precision fast {change}")
            first = first or times
            cells = (f"{a:.3f} ({a / b:.2f})" for a, b in zip(times, first, strict=True))
            row(name, change or "--precision fast", *cells)
