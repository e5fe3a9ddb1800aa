"""The Open Inference Protocol's messages, and a load of them from C++."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import grpc
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha import proto_reflection_descriptor_database as reflection

SERVICE = "/inference.GRPCInferenceService/"
REPEAT_CALLS = Path(__file__).parents[1] / "build/release/bin/repeat-calls"


class Messages:
    """As a server of ours describes them."""

    def __init__(self, channel: grpc.Channel) -> None:
        database = reflection.ProtoReflectionDescriptorDatabase(channel)
        self._pool = descriptor_pool.DescriptorPool(database)

    def type(self, name: str) -> Any:
        return message_factory.GetMessageClass(
            self._pool.FindMessageTypeByName(f"inference.{name}")
        )

    def request(self, method: str, **fields: object) -> bytes:
        return bytes(self.type(f"{method}Request")(**fields).SerializeToString())


class Figures(NamedTuple):
    calls: float
    seconds_each: float
    p99: float
    least_reply_bytes: float


def repeat(
    address: str, path: str, requests: Sequence[bytes], in_flight: int, seconds: float = 0.8
) -> Figures:
    kind = "stream" if "Stream" in path else "unary"
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(i)) for i in range(len(requests))]
        for file, request in zip(files, requests, strict=True):
            file.write_bytes(request)
        command = [REPEAT_CALLS, address, path, kind, in_flight, seconds, *files]
        return Figures(*map(float, subprocess.check_output(list(map(str, command))).split()))
