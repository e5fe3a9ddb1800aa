"""Callers that stop halfway through a call. Each lasts until its ExitStack closes."""

import contextlib
import math
from collections.abc import Callable

import grpc

from relay import Relay
from target import ACTIVATION, Relu, connect

Stall = Callable[[contextlib.ExitStack, str, Relu], None]


def _relayed(*, upload: bool, hang_up: bool) -> Stall:
    """The link passes on half of the request or of the reply, and then freezes or hangs up."""

    def begin(stack: contextlib.ExitStack, address: str, relu: Relu) -> None:
        half = len(relu.request) / 2
        up, down = (half, math.inf) if upload else (math.inf, half)
        relay = stack.enter_context(Relay(address, upload=up, download=down, hang_up=hang_up))
        channel = stack.enter_context(connect(relay.address))
        stack.callback(relay.cut)
        method: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(ACTIVATION)
        stack.callback(method.future(relu.request, metadata=relu.hint).cancel)
        relay.frozen.wait(0.1)

    return begin


def _never_read(stack: contextlib.ExitStack, address: str, relu: Relu) -> None:
    """gRPC runs on, but the program never asks for its reply."""
    channel = stack.enter_context(connect(address))
    method: grpc.UnaryStreamMultiCallable[bytes, bytes] = channel.unary_stream(ACTIVATION)
    stack.callback(method(relu.request, metadata=relu.hint).cancel)


STALLS: dict[str, Stall] = {
    "freeze while sending": _relayed(upload=True, hang_up=False),
    "vanish while sending": _relayed(upload=True, hang_up=True),
    "never read their reply": _never_read,
    "freeze while reading": _relayed(upload=False, hang_up=False),
    "vanish while reading": _relayed(upload=False, hang_up=True),
}
