"""What a light caller waits beside a bulk job of 64 queued calls, and what the bulk job loses.

    python bench/fairness.py RESNET50.onnx

The model takes float32 [N, 3, 224, 224]. check_networks.py exports one.
"""

import argparse
import random
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import convserve
from target import Target, add_server_argument

PICTURE = np.ones((1, 3, 224, 224), np.float32)
QUEUED = 64


def latencies(call: Callable[[], object], seconds: float, pause: float) -> list[float]:
    times = []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(random.uniform(0.5, 1.5) * pause)
        began = time.monotonic()
        call()
        times.append(time.monotonic() - began)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    add_server_argument(parser)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=15, help="of each light caller's round")
    args = parser.parse_args()
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bulk.onnx").symlink_to(args.model.absolute())
        # One thread computes, so that the callers do not take its core.
        with Target(args.server, "--models", folder, "--threads=1") as target:
            compare(target.address, args.rounds, args.seconds)


def compare(address: str, rounds: int, seconds: float) -> None:
    with convserve.Client(address) as bulk, convserve.Client(address) as light:
        inputs = {bulk.models()[0].inputs[0].name: PICTURE}
        weight = light.put(np.ones((8, 3, 3, 3)))
        small = PICTURE[..., :32, :32]
        shortest = float(np.median(latencies(lambda: light.run("bulk", inputs), 3, 0)))
        # A second caller of the model takes a tenth of the device.
        callers: dict[str, tuple[Callable[[], object], float]] = {
            "A small convolution": (lambda: light.conv2d(small, weight), shortest),
            "The same model": (lambda: light.run("bulk", inputs), 9 * shortest),
        }
        alone = {name: np.median(latencies(call, 2, 0)) for name, (call, _) in callers.items()}

        answers: list[float] = []
        done = threading.Event()

        def work() -> None:
            while not done.is_set():
                bulk.run("bulk", inputs)
                answers.append(time.monotonic())

        def rate_since(began: float) -> float:
            these = [when for when in answers if when > began]
            return (len(these) - 1) / (these[-1] - these[0])

        waits: dict[str, list[float]] = {name: [] for name in callers}
        kept: dict[str, list[float]] = {name: [] for name in callers}
        with ThreadPoolExecutor(QUEUED) as threads:
            workers = [threads.submit(work) for _ in range(QUEUED)]
            for _ in range(rounds):
                # Batches are at their full size again once nobody else has come for 10 s.
                time.sleep(11)
                began = time.monotonic()
                time.sleep(seconds / 2)
                undisturbed = rate_since(began)
                light.conv2d(small, weight)
                for name, (call, pause) in callers.items():
                    began = time.monotonic()
                    waits[name] += latencies(call, seconds, pause)
                    kept[name].append(rate_since(began) / undisturbed)
            done.set()
        for worker in workers:
            worker.result()

    print(f"The bulk job's shortest batch takes {shortest * 1e3:.0f} ms.\n")
    print("| Light caller | Calls | Alone | p99 beside it | Added, in batches | The job keeps |")
    print("|---|---|---|---|---|---|")
    for name, times in waits.items():
        p99 = np.percentile(times, 99)
        cells = f"{name} | {len(times)} | {alone[name] * 1e3:.1f} ms | {p99 * 1e3:.0f} ms"
        print(f"| {cells} | {(p99 - alone[name]) / shortest:.2f} | {np.mean(kept[name]):.0%} |")


if __name__ == "__main__":
    main()
