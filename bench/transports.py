"""Compares HTTP, a stream and shared memory with unary gRPC, on a model that only negates.

Each request is serialized once, and replies are not parsed, to leave the cores to the server.
"""

import argparse
import functools
import json
import os
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import onnx
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha import proto_reflection_descriptor_database as reflection

from target import Target, add_server_argument, connect, require

MODEL = """<ir_version: 10, opset_import: ["": 18]>
graph (float[1,C] x) => (float[1,C] y) { y = Neg(x) }"""
SERVICE = "/inference.GRPCInferenceService/"
Load = Callable[[int], None]
"""Makes this many calls."""


class Loads:
    def __init__(self, target: Target, channel: grpc.Channel, size: int, in_flight: int) -> None:
        self._target, self._channel, self._size, self._in_flight = target, channel, size, in_flight
        database = reflection.ProtoReflectionDescriptorDatabase(channel)
        self._pool = descriptor_pool.DescriptorPool(database)
        self._input = {"name": "x", "datatype": "FP32", "shape": [1, size // 4]}
        self._request = self._infer(inputs=[self._input], raw_input_contents=[bytes(size)])

    def _message(self, kind: str, **fields: object) -> bytes:
        descriptor = self._pool.FindMessageTypeByName(f"inference.{kind}Request")
        return bytes(message_factory.GetMessageClass(descriptor)(**fields).SerializeToString())

    def _infer(self, **fields: object) -> bytes:
        return self._message("ModelInfer", model_name="m", **fields)

    def _spread(self, calls: int, work: Load) -> None:
        with ThreadPoolExecutor(self._in_flight) as pool:
            list(pool.map(work, [calls // self._in_flight] * self._in_flight))

    def _call(self, method: str, request: bytes, calls: int) -> None:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            SERVICE + method
        )
        for _ in range(calls):
            call(request)

    def unary(self, calls: int) -> None:
        self._spread(calls, functools.partial(self._call, "ModelInfer", self._request))

    def stream(self, calls: int) -> None:
        room = threading.Semaphore(self._in_flight)

        def requests() -> Iterator[bytes]:
            for _ in range(calls):
                room.acquire()
                yield self._request

        call: grpc.StreamStreamMultiCallable[bytes, bytes]
        call = self._channel.stream_stream(SERVICE + "ModelStreamInfer")
        for reply in call(requests()):
            require(len(reply) > self._size, f"a call failed: {reply!r}")
            room.release()

    def http(self, calls: int) -> None:
        given = self._input | {"parameters": {"binary_data_size": self._size}}
        text = json.dumps({"inputs": [given], "parameters": {"binary_data_output": True}})
        request = (
            f"POST /v2/models/m/infer HTTP/1.1\r\nContent-Length: {len(text) + self._size}\r\n"
            f"Inference-Header-Content-Length: {len(text)}\r\n\r\n{text}"
        ).encode() + bytes(self._size)
        host, port = self._target.http_address.split(":")

        def work(count: int) -> None:
            with (
                socket.create_connection((host, int(port))) as link,
                link.makefile("rb") as replies,
            ):
                for _ in range(count):
                    link.sendall(request)
                    head = b"".join(iter(replies.readline, b"\r\n"))
                    require(head.startswith(b"HTTP/1.1 200"), f"a call failed: {head!r}")
                    replies.read(int(head.split(b"Content-Length: ")[1].split()[0]))

        self._spread(calls, work)

    def shared(self, calls: int) -> None:
        size = self._size
        with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
            os.posix_fallocate(file.fileno(), 0, 2 * size)
            name = Path(file.name).name
            region = self._message(
                "SystemSharedMemoryRegister", name=name, key=name, byte_size=2 * size
            )
            self._call("SystemSharedMemoryRegister", region, 1)
            place = {
                "shared_memory_region": {"string_param": name},
                "shared_memory_byte_size": {"int64_param": size},
            }
            after = place | {"shared_memory_offset": {"int64_param": size}}
            request = self._infer(
                inputs=[self._input | {"parameters": place}],
                outputs=[{"name": "y", "parameters": after}],
            )
            self._spread(calls, functools.partial(self._call, "ModelInfer", request))
            self._call("SystemSharedMemoryUnregister", b"", 1)


def measure(target: Target, load: Load, calls: int) -> tuple[float, float]:
    """The seconds that pass, and the server's own, for each call."""
    start, effort = time.perf_counter(), target.effort()[1]
    load(calls)
    return (time.perf_counter() - start) / calls, (target.effort()[1] - effort) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_server_argument(parser)
    server = parser.parse_args().server
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(MODEL), f"{folder}/m.onnx")
        flags = f"--models={folder}", "--http-listen=127.0.0.1:0", "--shared-memory", "--threads=1"
        with Target(server, *flags) as target, connect(target.address) as channel:
            print(
                "| Way | Bytes | In flight | Calls a second | Over unary gRPC | Its CPU over ours |"
            )
            for way, size, in_flight, calls in [
                ("http", 4096, 8, 4000),
                ("http", 602_112, 8, 800),
                ("stream", 4096, 32, 4000),
                ("shared", 20_000_000, 1, 40),
            ]:
                loads = Loads(target, channel, size, in_flight)
                rounds = [
                    measure(target, loads.unary, calls)
                    + measure(target, getattr(loads, way), calls)
                    for _ in range(5)
                ]
                wall, cpu, our_wall, our_cpu = map(statistics.median, zip(*rounds, strict=True))
                print(
                    f"| {way} | {size} | {in_flight} | {1 / our_wall:.0f} | {wall / our_wall:.2f} "
                    f"| {cpu / our_cpu:.2f} |"
                )


if __name__ == "__main__":
    main()
