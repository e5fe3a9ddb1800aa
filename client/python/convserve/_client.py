"""The two clients, which differ only in how they wait."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

import grpc

from convserve import _picture, _requests, _run
from convserve._attributes import Priority
from convserve._connection import Connection, closed
from convserve._graph import Graph
from convserve._ops import Ops
from convserve._picture import Class, Picture, Source
from convserve._reports import Model, ServerInfo
from convserve._requests import OnStats, Request
from convserve._run import Inputs
from convserve._tensor import Array, Handle, TensorLike

T = TypeVar("T")


class Client(Connection[grpc.Channel], Ops[Array]):
    """Connects on the first call. Threads may share a client.

    Ops take arrays, nested lists, PyTorch CPU tensors or handles, and return new NumPy arrays.
    An image is [N, C, H, W] or [C, H, W]. `stride`, `dilation` and sizes are one number or
    (height, width). `padding` may also be (top, left, bottom, right), "valid", "same" or
    "same_lower". `timeout` is in seconds, and covers retries. `priority` overrides the client's.
    `on_stats` receives the reply's `Stats`. A failure raises `Error`.

    A call that finds a server overloaded or absent tries the others, then backs off and tries
    again, for about a second and a half in all.
    """

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels the calls in flight and drops the connections."""
        for channel in self._release():
            channel.close()

    def info(self, *, timeout: float | None = None) -> ServerInfo:
        """The server's version, device and limits."""
        return self._run(_requests.info(), timeout)

    def health(self, *, timeout: float | None = None) -> bool:
        """Whether the server is ready: False while it starts or stops, or lacks a model."""
        return self._run(_requests.health(), timeout)

    def put(self, tensor: TensorLike, *, timeout: float | None = None) -> Handle:
        """Stores a tensor, so that calls send its id. Later changes to `tensor` have no effect."""
        return self._run(_requests.put(tensor), timeout)

    def models(self, *, timeout: float | None = None) -> list[Model]:
        """The server's models, by name, with those that failed to load."""
        return self._run(_requests.models(), timeout)

    def run(
        self,
        model: str | Graph,
        inputs: Inputs,
        *,
        version: int | str | None = None,
        timeout: float | None = None,
        priority: Priority | None = None,
        on_stats: OnStats = None,
    ) -> dict[str, Array]:
        """Runs one of the server's models, or a graph. Inputs and outputs go by name.

        Without a `version`, the model's highest that serves answers.
        """
        return self._run(_run.request(model, inputs, version), timeout, on_stats, priority)

    def classify(
        self,
        model: str,
        picture: Picture | Source,
        top: int = 5,
        *,
        version: int | str | None = None,
        timeout: float | None = None,
        priority: Priority | None = None,
        on_stats: OnStats = None,
    ) -> list[Class]:
        """A picture's likeliest classes, in order. The server prepares it for the model."""
        request = _picture.classify(model, picture, top, version)
        return self._run(request, timeout, on_stats, priority)

    def _open(self, address: str) -> grpc.Channel:
        if self._credentials is None:
            return grpc.insecure_channel(address, self._options)
        return grpc.secure_channel(address, self._credentials, self._options)

    def _run(
        self,
        request: Request[T],
        timeout: float | None,
        on_stats: OnStats = None,
        priority: Priority | None = None,
    ) -> T:
        call = self._begin(request, timeout, priority)
        while True:
            channel = self._channel(call.route)
            try:
                method: grpc.UnaryUnaryMultiCallable[bytes, bytes]
                method = channel.unary_unary(request.path)
                reply = method(call.payload, timeout=call.seconds_left, metadata=call.metadata)
            except grpc.RpcError as failure:
                time.sleep(call.recover(failure))
            except ValueError:  # gRPC's answer when another thread has just closed the channel.
                raise closed() from None
            else:
                return request.read(reply, on_stats)


class AsyncClient(Connection[grpc.aio.Channel], Ops[Coroutine[Any, Any, Array]]):
    """`Client` for asyncio: await each call. It belongs to the event loop of its first call."""

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Cancels the calls in flight and drops the connections."""
        for channel in self._release():
            await channel.close(None)

    async def info(self, *, timeout: float | None = None) -> ServerInfo:
        """As `Client.info`."""
        return await self._run(_requests.info(), timeout)

    async def health(self, *, timeout: float | None = None) -> bool:
        """As `Client.health`."""
        return await self._run(_requests.health(), timeout)

    async def put(self, tensor: TensorLike, *, timeout: float | None = None) -> Handle:
        """As `Client.put`."""
        return await self._run(_requests.put(tensor), timeout)

    async def models(self, *, timeout: float | None = None) -> list[Model]:
        """As `Client.models`."""
        return await self._run(_requests.models(), timeout)

    async def run(
        self,
        model: str | Graph,
        inputs: Inputs,
        *,
        version: int | str | None = None,
        timeout: float | None = None,
        priority: Priority | None = None,
        on_stats: OnStats = None,
    ) -> dict[str, Array]:
        """As `Client.run`."""
        return await self._run(_run.request(model, inputs, version), timeout, on_stats, priority)

    async def classify(
        self,
        model: str,
        picture: Picture | Source,
        top: int = 5,
        *,
        version: int | str | None = None,
        timeout: float | None = None,
        priority: Priority | None = None,
        on_stats: OnStats = None,
    ) -> list[Class]:
        """As `Client.classify`."""
        request = _picture.classify(model, picture, top, version)
        return await self._run(request, timeout, on_stats, priority)

    def _open(self, address: str) -> grpc.aio.Channel:
        if self._credentials is None:
            return grpc.aio.insecure_channel(address, self._options)
        return grpc.aio.secure_channel(address, self._credentials, self._options)

    async def _run(
        self,
        request: Request[T],
        timeout: float | None,
        on_stats: OnStats = None,
        priority: Priority | None = None,
    ) -> T:
        call = self._begin(request, timeout, priority)
        while True:
            method: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]
            method = self._channel(call.route).unary_unary(request.path)
            try:
                reply = await method(
                    call.payload, timeout=call.seconds_left, metadata=call.metadata
                )
            except grpc.RpcError as failure:
                await asyncio.sleep(call.recover(failure))
            else:
                return request.read(reply, on_stats)
