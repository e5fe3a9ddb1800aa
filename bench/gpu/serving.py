"""Throughput and latency through the server, with `convserve bench` on the same host."""

from pathlib import Path
from typing import Any

from bundle import Bundle
from figures import heading, row, verdict
from networks import Network


def _cells(result: Any) -> list[str]:
    stages = ", ".join(f"{name} {value:.2f}" for name, value in result["stage_ms"].items())
    latencies = [f"{result['latency_ms'][name]:.2f}" for name in ("p50", "p99")]
    return [*latencies, f"{result['mean_batch_size']:.1f}", stages]


_COLUMNS = "p50, ms", "p99, ms", "Batch", "Stages, ms", "Target"


def batching(bundle: Bundle) -> None:
    """64 callers with one small sample each, beside a server that does not batch."""
    line = "conv2d random:1,32,8,8:float16 --weight random:32,32,3,3:float16 --padding 1"
    results = []
    for flags in ["--max-batch", 1], []:
        with bundle.server(*flags) as server:
            results += bundle.bench(server, f"{line} --concurrency 64 --connections 8")
    alone, batched = (result["calls_per_second"] for result in results)
    heading("Server", "Calls/s", *_COLUMNS)
    row("--max-batch 1", f"{alone:.0f}", *_cells(results[0]), "")
    target = verdict(bundle, "5 times", batched >= 5 * alone)
    row("Default", f"{batched:.0f} ({batched / alone:.2f} times)", *_cells(results[1]), target)


def resnet(bundle: Bundle) -> None:
    """ResNet-50 in float16 under `fast`, on uint8 pictures."""
    network = Network("resnet50", bundle.rehearsal)
    network.write(Path("models"), "float16")
    # Pictures in each call, and calls in flight.
    loads = [(1, "1,4"), (2, "2")] if bundle.rehearsal else [(1, "1,64,128,256"), (16, "8,16")]
    heading("Work", "Pictures/s", *_COLUMNS)
    within_15_ms, medians = [0.0], []
    with bundle.server(
        "--models", "models", "--precision", "fast", "--gpu-tuning", "15s"
    ) as server:
        server.await_tuning()
        for pictures, callers in loads:
            shape = f"{pictures},{network.size},{network.size},3"
            line = f"run resnet50 random:{shape}:uint8 --input-format channels_last"
            for result in bundle.bench(server, f"{line} --concurrency {callers} --connections 8"):
                rate = pictures * result["calls_per_second"]
                work = f"{result['concurrency']} in flight, {pictures} in each call"
                row(work, f"{rate:.0f}", *_cells(result), "")
                medians.append(result["latency_ms"]["p50"])
                if result["latency_ms"]["p99"] < 15:
                    within_15_ms.append(rate)
    target = verdict(bundle, "20,000", max(within_15_ms) >= 20_000)
    row("Best with a p99 under 15 ms", f"{max(within_15_ms):.0f}", "", "", "", "", target)
    target = verdict(bundle, "1.2 ms", medians[0] <= 1.2)
    row("A lone call", "", f"{medians[0]:.2f}", "", "", "", target)
