"""Triton's own server from the nvidia-pytriton wheel, which has only the Python back end."""

import contextlib
import functools
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from contest import Case, Timers
from op_cases import data
from peers import Array, agree
from protocol import SERVICE, Messages, repeat
from target import Target, connect

HERE = Path(__file__).parent
INFER = SERVICE + "ModelInfer"
LOADS = {"one shape, 8x16x16": [16], "eight shapes, 8x10x10 to 8x24x24": list(range(10, 26, 2))}
PLACES = r"""
import sysconfig as c
print(c.get_path("purelib"), c.get_config_var("LIBDIR"), c.get_python_version(), sep="\n")
"""


def write_model(path: Path) -> None:
    """The same file for both servers: a 3x3 convolution of 8 channels, and relu."""
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Conv2d(8, 8, 3, padding=1), torch.nn.ReLU())
    axes = {0: "n", 2: "h", 3: "w"}
    torch.onnx.export(
        net,
        (torch.zeros(1, 8, 16, 16),),
        path,
        input_names=["x"],
        output_names=["y"],
        dynamic_axes={"x": axes, "y": axes},
        dynamo=False,
    )


@contextlib.contextmanager
def triton(python: Path, model: Path, instances: int, threads: int) -> Iterator[str]:
    folder = model.parents[1] / f"{instances}x{threads}"
    net = folder / "triton/net"
    (net / "1").mkdir(parents=True)
    shutil.copy(model, net / "1")
    shutil.copy(HERE / "triton_model/model.py", net / "1")
    config = (HERE / "triton_model/config.pbtxt").read_text()
    group = f"instance_group [{{ kind: KIND_CPU, count: {instances} }}]"
    (net / "config.pbtxt").write_text(config + group)
    places = subprocess.check_output([python, "-c", PLACES], text=True)
    packages, libraries, version = places.splitlines()
    root = Path(packages) / "pytriton/tritonserver"
    backend = shutil.copytree(root / "backends/python", folder / "backends/python")
    shutil.copy(root / "python_backend_stubs" / version / "triton_python_backend_stub", backend)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [
        str(root / "bin/tritonserver"),
        f"--model-repository={folder / 'triton'}",
        f"--backend-directory={backend.parent}",
        *("--allow-http=false", "--allow-metrics=false", "--log-info=false"),
        *("--grpc-address=127.0.0.1", f"--grpc-port={port}"),
    ]
    environment = os.environ | {
        "LD_LIBRARY_PATH": f"{libraries}:{packages}/nvidia_pytriton.libs",
        "MODEL_THREADS": str(threads),
        # The back end's interpreter ignores PYTHONPATH, and takes the environment on PATH.
        "PATH": f"{python.parent}:{os.environ['PATH']}",
    }
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            yield f"127.0.0.1:{port}"
        finally:
            process.terminate()


def cases(binaries: Path, python: Path, stack: contextlib.ExitStack) -> Iterator[Case]:
    @functools.cache
    def addresses() -> tuple[str, list[str]]:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = folder / "ours/net.onnx"
        model.parent.mkdir()
        write_model(model)
        ours = Target(binaries / "convserve-server", f"--models={model.parent}")
        cores = len(os.sched_getaffinity(0))
        ways = [triton(python, model, *way) for way in {(1, 1), (1, cores), (cores, 1)}]
        return stack.enter_context(ours).address, [stack.enter_context(way) for way in ways]

    def prepare(sides: list[int], figure: str) -> Timers:
        ours, theirs = addresses()
        messages = Messages(stack.enter_context(connect(ours)))
        requests = [
            messages.request(
                "ModelInfer",
                model_name="net",
                inputs=[{"name": "x", "datatype": "FP32", "shape": (1, 8, side, side)}],
                raw_input_contents=[data((1, 8, side, side), "float32").tobytes()],
            )
            for side in sides
        ]

        def answer(address: str) -> Array:
            call: Any = stack.enter_context(connect(address)).unary_unary(INFER)
            reply = call(requests[0], timeout=60, wait_for_ready=True)
            (raw,) = messages.type("ModelInferResponse").FromString(reply).raw_output_contents
            return np.frombuffer(raw, np.float32)

        def timer(address: str) -> float:
            return float(getattr(repeat(address, INFER, requests, 32), figure))

        for way in theirs:
            agree("net", answer(ours), answer(way), 1e-5)
        ways = [functools.partial(timer, way) for way in theirs]
        return functools.partial(timer, ours), {"Triton": ways}

    for group, figure in ("small model, throughput", "seconds_each"), ("small model, p99", "p99"):
        for name, sides in LOADS.items():
            yield group, name, functools.partial(prepare, sides, figure)
