"""Compares HTTP, a stream and shared memory with unary gRPC, on a model that only negates.

gRPC's load comes from C++. HTTP's comes from Python threads, which send bytes that are made once.
"""

import argparse
import json
import os
import socket
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
import onnx

from protocol import SERVICE, Messages, repeat
from target import Target, add_server_argument, connect, require

MODEL = """<ir_version: 10, opset_import: ["": 18]>
graph (float[1,C] x) => (float[1,C] y) { y = Neg(x) }"""


class Loads:
    """Each way gives the seconds for a call."""

    def __init__(self, target: Target, channel: grpc.Channel, size: int, in_flight: int) -> None:
        self._target, self._channel, self._size, self._in_flight = target, channel, size, in_flight
        self._messages = Messages(channel)
        self._input = {"name": "x", "datatype": "FP32", "shape": [1, size // 4]}
        self._request = self._infer(inputs=[self._input], raw_input_contents=[bytes(size)])

    def _infer(self, **fields: object) -> bytes:
        return self._messages.request("ModelInfer", model_name="m", **fields)

    def _call(self, method: str, **fields: object) -> None:
        call: Any = self._channel.unary_unary(SERVICE + method)
        call(self._messages.request(method, **fields))

    def _repeat(self, method: str, request: bytes, reply_bytes: int) -> float:
        figures = repeat(self._target.address, SERVICE + method, [request], self._in_flight)
        require(figures.least_reply_bytes > reply_bytes, "a call failed")
        return figures.seconds_each

    def unary(self) -> float:
        return self._repeat("ModelInfer", self._request, self._size)

    def stream(self) -> float:
        return self._repeat("ModelStreamInfer", self._request, self._size)

    def http(self) -> float:
        given = self._input | {"parameters": {"binary_data_size": self._size}}
        text = json.dumps({"inputs": [given], "parameters": {"binary_data_output": True}})
        request = (
            f"POST /v2/models/m/infer HTTP/1.1\r\nContent-Length: {len(text) + self._size}\r\n"
            f"Inference-Header-Content-Length: {len(text)}\r\n\r\n{text}"
        ).encode() + bytes(self._size)
        host, port = self._target.http_address.split(":")
        start = time.perf_counter()

        def work(_: int) -> int:
            calls = 0
            with (
                socket.create_connection((host, int(port))) as link,
                link.makefile("rb") as replies,
            ):
                while time.perf_counter() < start + 0.8:
                    link.sendall(request)
                    head = b"".join(iter(replies.readline, b"\r\n"))
                    require(head.startswith(b"HTTP/1.1 200"), f"a call failed: {head!r}")
                    replies.read(int(head.split(b"Content-Length: ")[1].split()[0]))
                    calls += 1
            return calls

        with ThreadPoolExecutor(self._in_flight) as pool:
            calls = sum(pool.map(work, range(self._in_flight)))
        return (time.perf_counter() - start) / calls

    def shared(self) -> float:
        size = self._size
        with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
            os.posix_fallocate(file.fileno(), 0, 2 * size)
            name = Path(file.name).name
            self._call("SystemSharedMemoryRegister", name=name, key=name, byte_size=2 * size)
            place = {
                "shared_memory_region": {"string_param": name},
                "shared_memory_byte_size": {"int64_param": size},
            }
            after = place | {"shared_memory_offset": {"int64_param": size}}
            request = self._infer(
                inputs=[self._input | {"parameters": place}],
                outputs=[{"name": "y", "parameters": after}],
            )
            seconds = self._repeat("ModelInfer", request, 0)
            self._call("SystemSharedMemoryUnregister")
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_server_argument(parser)
    server = parser.parse_args().server
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(MODEL), f"{folder}/m.onnx")
        flags = f"--models={folder}", "--http-listen=127.0.0.1:0", "--shared-memory", "--threads=1"
        with Target(server, *flags) as target, connect(target.address) as channel:
            print("| Way | Bytes | In flight | Calls a second | Over unary gRPC |")
            for way, size, in_flight in [
                ("http", 4096, 8),
                ("http", 602_112, 8),
                ("stream", 4096, 32),
                ("shared", 20_000_000, 1),
            ]:
                loads = Loads(target, channel, size, in_flight)
                rounds = [(loads.unary(), getattr(loads, way)()) for _ in range(5)]
                unary, own = map(statistics.median, zip(*rounds, strict=True))
                print(f"| {way} | {size} | {in_flight} | {1 / own:.0f} | {unary / own:.2f} |")


if __name__ == "__main__":
    main()
