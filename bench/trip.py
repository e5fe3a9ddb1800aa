"""What a call costs beside its compute, for each of some server binaries, in turn.

The call is one uint8 picture of 224 x 224, to a model that converts it and reads one pixel.
"""

import argparse
import contextlib
import statistics
import tempfile
from pathlib import Path

import numpy as np
import onnx

import convserve
from contest import ROUNDS, timed
from convserve.v1 import convserve_pb2 as pb
from protocol import repeat
from target import Target

MODEL = """<ir_version: 10, opset_import: ["": 18]>
graph (float[1,3,224,224] x) => (float[1,3,1,1] y) {
    y = MaxPool<kernel_shape=[1,1], strides=[224,224]>(x)
}"""
PICTURE = np.zeros((1, 3, 224, 224), np.uint8)


def measure(target: Target) -> tuple[float, float]:
    """The server's own seconds for each of 8 calls in flight, and the seconds of a lone call."""
    tensor = pb.Tensor(dtype=pb.DTYPE_UINT8, shape=PICTURE.shape, data=PICTURE.tobytes())
    request = pb.RunRequest(model="m", inputs={"x": tensor}).SerializeToString()
    before = target.effort()[1]
    calls = repeat(target.address, "/convserve.v1.ConvService/Run", [request], 8).calls
    effort = (target.effort()[1] - before) / calls
    with convserve.Client(target.address) as client:
        timer = timed(lambda: client.run("m", {"x": PICTURE}))
        return effort, statistics.median(timer() for _ in range(500))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("servers", type=Path, nargs="+")
    servers = parser.parse_args().servers
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        onnx.save(onnx.parser.parse_model(MODEL), f"{folder}/m.onnx")
        targets = [
            stack.enter_context(Target(server, f"--models={folder}", "--threads=1"))
            for server in servers
        ]
        rounds = [list(map(measure, targets)) for _ in range(ROUNDS)]
    for server, figures in zip(servers, zip(*rounds, strict=True), strict=True):
        effort, lone = map(statistics.median, zip(*figures, strict=True))
        print(f"{server}: {effort * 1e6:.0f} µs of CPU, a lone call in {lone * 1e6:.0f} µs")


if __name__ == "__main__":
    main()
