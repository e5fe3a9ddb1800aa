"""How time and memory grow with ten times the work. Also the time to start, and idle memory."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

import convserve
from target import Target, add_server_argument, require

Work = Callable[[convserve.Client, str, int], object]
WEIGHT = np.full((32, 32, 3, 3), 1 / 288, np.float32)


def convolve(client: convserve.Client, shape: tuple[int, ...], times: int) -> list[convserve.Stats]:
    x, weight = np.ones(shape, np.float32), client.put(WEIGHT)
    stats: list[convserve.Stats] = []
    for _ in range(times):
        client.conv2d(x, weight, padding=1, on_stats=stats.append)
    return stats


def compute_seconds(client: convserve.Client, shape: tuple[int, ...]) -> float:
    return statistics.median(call.compute_seconds for call in convolve(client, shape, 20))


def shapes(client: convserve.Client, count: int) -> None:
    """In an order that gives the first hundred the same mean size as all thousand."""
    for i in range(count):
        height, width = divmod(i * 337 % 1000, 40)
        convolve(client, (1, 32, 4 + height, 4 + width), 1)


def chain(client: convserve.Client, length: int) -> None:
    graph = convserve.Graph()
    x, weight = graph.input("x"), client.put(WEIGHT)
    for _ in range(length):
        x = graph.conv2d(x, weight, padding=1, activation="relu")
    graph.output("y", x)
    for _ in range(3):
        client.run(graph, {"x": np.ones((1, 32, 28, 28), np.float32)})


def load(server: Path, blocks: int) -> float:
    """The seconds to load a model of this many blocks of attention, with 8 nodes each."""
    lines = [
        f"s{i} = Shape(x{i}) q{i} = MatMul(x{i}, w) k{i} = Transpose<perm=[0,2,1]>(x{i}) "
        f"a{i} = MatMul(q{i}, k{i}) b{i} = Softmax(a{i}) c{i} = MatMul(b{i}, x{i}) "
        f"d{i} = Reshape(c{i}, s{i}) x{i + 1} = Add(d{i}, x{i})"
        for i in range(blocks)
    ]
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 18]> g (float[N,3,2] x0) => (float[N,3,2] x{blocks}) '
        f"<float[2,2] w={{1,2,3,4}}> {{ {' '.join(lines)} }}"
    )
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "deep.onnx"))
        start = time.perf_counter()
        with Target(server, "--models", folder) as target:
            seconds = time.perf_counter() - start
            with convserve.Client(target.address) as client:
                require(client.models()[0].batched, "the model did not load")
    return seconds


def measure(server: Path, work: Work, scale: int) -> tuple[float, int]:
    """On a new server: the seconds, and the peak MiB above idle."""
    with Target(server, "--device=cpu") as target, convserve.Client(target.address) as client:
        convolve(client, (1, 32, 4, 4), 1)
        idle, start = target.resident_mib(), time.perf_counter()
        seconds = work(client, target.address, scale)
        if not isinstance(seconds, float):
            seconds = time.perf_counter() - start
        return seconds, target.resident_mib(peak=True) - idle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_server_argument(parser)
    server = parser.parse_args().server

    def connections(_: object, address: str, scale: int) -> float:
        """The time to serve one call from each."""
        count = 20 * scale
        command = [server.with_name("convserve"), "bench", "activation", "random:1024", "relu"]
        command += [f"--server={address}", f"--connections={count}", f"--concurrency={count}"]
        text = subprocess.check_output([*command, "--warmup=0.5", "--duration=1", "--json"])
        return count / float(json.loads(text)[0]["calls_per_second"])

    works: dict[str, Work] = {
        "Batch, from 4": lambda c, _, k: convolve(c, (4 * k, 32, 56, 56), 20),
        "Batch, compute alone": lambda c, _, k: compute_seconds(c, (4 * k, 32, 56, 56)),
        "Image area, from 112 x 112": lambda c, _, k: convolve(c, (1, 32, 112 * k, 112), 20),
        "Image area, compute alone": lambda c, _, k: compute_seconds(c, (1, 32, 112 * k, 112)),
        "Connections, from 20": connections,
        "Distinct shapes, from 100": lambda c, _, k: shapes(c, 100 * k),
        "Nodes in a graph, from 100": lambda c, _, k: chain(c, 100 * k),
    }
    print("| Ten times the | Time grows by | MiB above idle |\n|---|---|---|")
    for name, work in works.items():
        runs = [(*measure(server, work, 1), *measure(server, work, 10)) for _ in range(3)]
        usual, usual_mib, large, large_mib = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {large / usual:.1f} | {usual_mib} to {large_mib} |", flush=True)

    growth = statistics.median(load(server, 5000) / load(server, 500) for _ in range(3))
    print(f"| Nodes in a model to load, from 4,000 | {growth:.1f} | |")

    starts = []
    for _ in range(9):
        start = time.perf_counter()
        with Target(server) as target, convserve.Client(target.address) as client:
            client.activation([1.0], "relu")
            starts.append((time.perf_counter() - start, target.resident_mib()))
    seconds, mib = map(statistics.median, zip(*starts, strict=True))
    print(f"\nStart to first answer: {seconds * 1e3:.0f} ms. Idle memory: {mib} MiB.")


if __name__ == "__main__":
    main()
