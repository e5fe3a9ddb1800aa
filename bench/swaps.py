"""Swaps a model's version under load, and prints what that costs callers, memory and an idle poll.

    python bench/swaps.py [--large RESNET50.onnx]

The exit status tells of correctness alone: a call that failed, or a wrong answer.
"""

import argparse
import itertools
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import onnx

import convserve
from target import PATIENCE_SECONDS, Target, add_server_argument, connect, require

WIDTH = 1024
ONES = {"x": np.ones((1, WIDTH), np.float32)}
MODEL = f"""<ir_version: 10, opset_import: ["": 18]>
graph (float[1,{WIDTH}] x) => (float[1,{WIDTH}] y) {{ y = MatMul(x, w) }}"""


def ship(folder: Path, version: int, rows: int = WIDTH) -> None:
    """Its 4 MiB of weights are its number, so an answer tells which weights gave it."""
    model = onnx.parser.parse_model(MODEL.replace(f"{WIDTH}] y", f"{rows}] y"))
    weights = np.full((WIDTH, rows), version, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    (folder / str(version)).mkdir(parents=True)
    onnx.save(model, folder / f"{version}/model.onnx")


def order(channel: grpc.Channel, verb: str, name: str) -> None:
    path = f"/inference.GRPCInferenceService/RepositoryModel{verb}"
    method: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(path)
    method(bytes([0x12, len(name)]) + name.encode(), PATIENCE_SECONDS)


def beside(target: Target, callers: int, pause: float, work: Callable[[], None]) -> list[float]:
    """The latencies of calls to the model m while `work` runs."""
    stop = threading.Event()

    def call() -> list[float]:
        times = []
        with convserve.Client(target.address) as client:
            client.info()
            while not stop.wait(pause):
                stats: list[convserve.Stats] = []
                start = time.monotonic()
                y = client.run("m", ONES, on_stats=stats.append)["y"]
                times.append(time.monotonic() - start)
                require((y == WIDTH * int(stats[0].model_version)).all(), "a wrong answer")
        return times

    with ThreadPoolExecutor(callers) as threads:
        calls = [threads.submit(call) for _ in range(callers)]
        try:
            work()
        finally:
            stop.set()
        return [seconds for one in calls for seconds in one.result()]


def swaps(args: argparse.Namespace, folder: Path) -> None:
    ship(folder / "m", 1)
    resident = []
    with Target(args.server, f"--models={folder}", "--model-control") as target:
        channel = connect(target.address)

        def work() -> None:
            for version in range(2, args.swaps + 2):
                ship(folder / "m", version)
                shutil.rmtree(folder / f"m/{version - 1}")
                order(channel, "Load", "m")
                if version - 1 in (10, args.swaps):
                    time.sleep(0.2)
                    resident.append(target.resident_mib())

        calls = len(beside(target, 4, 0, work))
        failed = target.metric("convserve_requests_total", op="run") - calls
        require(failed == 0, f"{failed} calls failed, and were tried again")
    print(f"{args.swaps} swaps beside {calls} calls, all right. Resident memory after the tenth")
    print(f"and the last: {resident[0]} and {resident[-1]} MiB.\n")


def latency(args: argparse.Namespace, folder: Path) -> None:
    """One thread computes, which leaves a core to the loads and the caller."""
    ship(folder / "m", 1)
    versions = itertools.count(2)
    flags = [f"--models={folder}", "--model-control", "--load-model=m", "--threads=1"]
    with Target(args.server, *flags) as target:
        channel = connect(target.address)

        def swap() -> None:
            version = next(versions)
            (folder / f"next/{version}").rename(folder / f"m/{version}")
            order(channel, "Load", "m")

        def load_large() -> None:
            order(channel, "Load", "large")
            order(channel, "Unload", "large")

        rounds, each = 5, 40
        for version in range(2, rounds * each + 2):
            ship(folder / "next", version)
        works: dict[str, Callable[[], None]] = {
            "Nothing": lambda: time.sleep(2),
            "Swaps of its own model, end to end": lambda: repeat(swap, each),
        }
        if args.large:
            shutil.copy(args.large, folder / "large.onnx")
            works["Loads of the large model, end to end"] = lambda: repeat(load_large, 4)
        times: dict[str, list[float]] = {name: [] for name in works}
        for _, (name, work) in itertools.product(range(rounds), works.items()):
            times[name] += beside(target, 1, 0.002, work)
    usual = np.percentile(times["Nothing"], 99)
    print("| Beside a caller | Calls | p99 | Of the usual | Longest |\n|---|---|---|---|---|")
    for name, seconds in times.items():
        p99 = np.percentile(seconds, 99)
        row = (
            f"{len(seconds)} | {p99 * 1e3:.1f} ms | {p99 / usual:.2f} | {max(seconds) * 1e3:.0f} ms"
        )
        print(f"| {name} | {row} |")


def repeat(work: Callable[[], None], count: int) -> None:
    for _ in range(count):
        work()


def idle(args: argparse.Namespace, folder: Path) -> None:
    for index in range(300):
        ship(folder / f"m{index}", index + 1, rows=64)
    seconds = 10
    with Target(args.server, f"--models={folder}", "--model-poll=1s") as target:
        before = target.effort()
        time.sleep(seconds)
        read, busy = np.subtract(target.effort(), before) / seconds
    print(f"\nWith 300 models of 256 KiB and a poll a second, the server reads {read:.0f} bytes a")
    print(f"second, and takes {busy:.1%} of a core.")


def main() -> None:
    parts = {part.__name__: part for part in [swaps, latency, idle]}
    parser = argparse.ArgumentParser(description=__doc__)
    add_server_argument(parser)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--swaps", type=int, default=1000)
    parser.add_argument("--large", type=Path, help="a model to load beside the caller's")
    args = parser.parse_args()
    for part in [parts[args.only]] if args.only else parts.values():
        with tempfile.TemporaryDirectory() as folder:
            part(args, Path(folder))


if __name__ == "__main__":
    main()
