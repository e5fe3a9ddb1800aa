"""A server of our own to put under load, on loopback, and the means to watch it."""

import argparse
import collections
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from numpy.typing import NDArray
from prometheus_client.parser import text_string_to_metric_families

from convserve.v1 import convserve_pb2 as pb
from relay import Relay

MIB = 1 << 20
PATIENCE_SECONDS = 120
ACTIVATION = "/convserve.v1.ConvService/Activation"
Outcomes = collections.Counter[str]


def add_server_argument(parser: argparse.ArgumentParser) -> None:
    default = Path(__file__).parents[1] / "build/release/bin/convserve-server"
    parser.add_argument("--server", type=Path, default=default, help="the binary")


def add_link_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--link-ms", type=float, default=0, help="the round trip to the server")


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise SystemExit(f"FAILED: {complaint}")


def connect(address: str) -> grpc.Channel:
    """A connection of its own, with no retries."""
    options = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
    return grpc.insecure_channel(address, options)


@contextlib.contextmanager
def peer_server(*command: str | Path) -> Iterator[str]:
    """The address of a server that prints its port."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield f"127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


class Relu:
    """A request and its right answer, which differ with `seed`."""

    def __init__(self, size: int, seed: int = 0) -> None:
        x: NDArray[np.float32] = np.arange(size // 4, dtype=np.float32) - (size // 8 + seed % 7)
        x[-1] = seed
        request = pb.ActivationRequest(input=pb.Tensor(shape=x.shape, data=x.tobytes()))
        request.attributes.activation.name = "relu"
        self.request = request.SerializeToString()
        self.hint = (("convserve-request-bytes", str(len(self.request))),)
        self._answer = np.maximum(x, 0).tobytes()

    def call(self, channel: grpc.Channel, hinted: bool = True) -> str:
        """Returns "right", "wrong", the name of the status, or "reset" if gRPC itself refused."""
        method: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(ACTIVATION)
        try:
            reply = method(self.request, PATIENCE_SECONDS, self.hint if hinted else ())
        except grpc.RpcError as error:
            trailers: Any = error.trailing_metadata() or ()
            bare = ("convserve-retryable", "true") not in tuple(trailers)
            reset = bare and error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
            return "reset" if reset else error.code().name
        right = pb.ActivationResponse.FromString(reply).output.data == self._answer
        return "right" if right else "wrong"


class Target:
    """Runs for the length of a `with` block, and must then stop cleanly."""

    def __init__(self, binary: Path, *flags: str, link_ms: float = 0) -> None:
        self._link_ms = link_ms
        self._status = 0
        self._command = [
            str(binary),
            "--listen=127.0.0.1:0",
            "--metrics-listen=127.0.0.1:0",
            *flags,
        ]

    def __enter__(self) -> "Target":
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(self._command, stderr=log)
        while not (
            ready := re.search(r"metrics at (\S+).*listening on (\S+) ", self._text(), re.S)
        ):
            require(self._process.poll() is None, f"the server did not start:\n{self._tail()}")
            time.sleep(0.01)
        self._metrics_url, self._own_address = ready.groups()
        http = re.search(r"HTTP at http://(\S+)", self._text())
        self.http_address = http[1] if http else ""
        self._link = contextlib.ExitStack()
        self.address = self._own_address
        if self._link_ms > 0:
            self.address = self._link.enter_context(
                Relay(self.address, self._link_ms / 1e3)
            ).address
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.terminate()
        with self._folder, self._link:
            try:
                status = self._process.wait(PATIENCE_SECONDS)
            finally:
                self._process.kill()
            require(status == self._status, f"the server's status is {status}:\n{self._tail()}")

    def stop(self, *, kill: bool) -> None:
        self._status = -signal.SIGKILL if kill else 0
        self._process.send_signal(signal.SIGKILL if kill else signal.SIGTERM)
        self._process.wait(PATIENCE_SECONDS)

    def resident_mib(self, peak: bool = False) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.split("VmHWM:" if peak else "VmRSS:")[1].split()[0]) >> 10

    def effort(self) -> tuple[float, float]:
        """The bytes that it has read, and the processor's seconds that it has taken."""
        own = Path(f"/proc/{self._process.pid}")
        user, system = (own / "stat").read_text().rpartition(")")[2].split()[11:13]
        read = (own / "io").read_text().split()[1]
        return int(read), (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self._metrics_url) as page:
            families = text_string_to_metric_families(page.read().decode())
        samples = [s for family in families for s in family.samples if s.name == name]
        values = [s.value for s in samples if labels.items() <= s.labels.items()]
        require(values, f"no sample of {name} has {labels}")
        return sum(values)

    def require_idle(self) -> None:
        """With its callers gone, the server must hold no memory for them."""
        end = time.monotonic() + PATIENCE_SECONDS
        for pool in ["receive", "tensors"]:
            while held := self.metric("convserve_memory_bytes", pool=pool):
                require(time.monotonic() < end, f"{held} bytes of the {pool} pool never came back")
                time.sleep(0.05)

    @contextlib.contextmanager
    def probed(self) -> Iterator[None]:
        """Runs probe.py meanwhile. In this process it would measure the wait for our own lock."""
        command = [sys.executable, str(Path(__file__).with_name("probe.py")), self._own_address]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as probe:
            require(probe.stdout and probe.stdout.readline(), "the probe did not start")
            yield
            print(probe.communicate()[0].decode(), end="")
        require(probe.returncode == 0, "health or a small call failed")

    def _tail(self) -> str:
        return self._text()[-8000:]

    def _text(self) -> str:
        return self._log.read_text(errors="replace")
