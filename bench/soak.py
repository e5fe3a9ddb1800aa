"""Sends a server of its own mixed ops in ever new shapes, with cancellations and bad requests.

It prints the server's memory as it goes. The exit status is 0 if no answer was wrong or lost.
"""

import argparse
import asyncio
import os
import time
from collections.abc import Callable, Coroutine
from typing import Any

# NumPy's idle threads would spin on the server's cores.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import convserve
from target import (
    PATIENCE_SECONDS,
    Outcomes,
    Target,
    add_link_argument,
    add_server_argument,
    require,
)

Array = NDArray[Any]
# Makes the call, given its timeout; and the right answer.
Case = tuple[Callable[[float], Coroutine[Any, Any, Array]], Array]


def windows(x: Array, kernel: int, stride: int, padding: int) -> Array:
    """[N, C, H_out, W_out, kernel, kernel]"""
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    return sliding_window_view(padded, (kernel, kernel), (2, 3))[:, :, ::stride, ::stride]


def convolve(x: Array, w: Array, stride: int, padding: int) -> Array:
    taps = windows(x.astype(np.float32), w.shape[2], stride, padding)
    return np.tensordot(taps, w.astype(np.float32), ([1, 4, 5], [1, 2, 3])).transpose(0, 3, 1, 2)


class Caller:
    """Draws cases. Their numbers are small integers, so that every sum is exact."""

    def __init__(self, client: convserve.AsyncClient, seed: int) -> None:
        self.client = client
        self.random = np.random.default_rng(seed)
        self.stored: list[tuple[convserve.Handle, Array]] = []
        self.shapes: set[tuple[int, ...]] = set()
        self.weights = 0

    def pick(self, least: int, most: int) -> int:
        return int(self.random.integers(least, most + 1))

    def numbers(self, dtype: Any, *shape: int) -> Array:
        return self.random.integers(-4, 5, shape, np.int8).astype(dtype)

    def floats(self) -> Any:
        return [np.float32, np.float16, ml_dtypes.bfloat16][self.pick(0, 2)]

    def image(self, dtype: Any, channels: int = 0) -> Array:
        side = 96 if self.pick(0, 99) == 0 else 24
        shape = (
            self.pick(1, 4),
            channels or self.pick(1, 16),
            self.pick(3, side),
            self.pick(3, side),
        )
        self.shapes.add(shape)
        return self.numbers(dtype, *shape)

    def weight(self, dtype: Any, channels: int) -> Array:
        self.weights += 1
        kernel = self.pick(1, 3)
        return self.numbers(dtype, self.pick(1, 256), channels, kernel, kernel)

    async def conv2d(self) -> Case:
        if not self.stored or self.pick(0, 1):
            w = self.weight(self.floats(), self.pick(1, 48))
            self.stored = [*self.stored[-50:], (await self.client.put(w), w)]
        handle, w = self.stored[self.pick(0, len(self.stored) - 1)]
        x, stride, pad = self.image(w.dtype, w.shape[1]), self.pick(1, 2), self.pick(0, 2)
        y = convolve(x, w, stride, pad).astype(w.dtype)
        return lambda t: self.client.conv2d(x, handle, None, stride, pad, timeout=t), y

    async def quantized_conv2d(self) -> Case:
        x = self.image(np.int8)
        w = self.weight(np.int8, x.shape[1])
        y = convolve(x - 1, w, 1, 1).astype(np.int32)
        return lambda t: self.client.quantized_conv2d(x, w, padding=1, x_zero_point=1, timeout=t), y

    async def unfold(self) -> Case:
        x, kernel, stride = self.image(self.floats()), self.pick(1, 3), self.pick(1, 2)
        taps = windows(x, kernel, stride, 1).transpose(0, 1, 4, 5, 2, 3)
        y = taps.reshape(len(x), x.shape[1] * kernel**2, -1)
        return lambda t: self.client.unfold(x, kernel, 1, 1, stride, timeout=t), y

    async def fold(self) -> Case:
        y = self.image(self.floats())
        return lambda t: self.client.fold(y.reshape(*y.shape[:2], -1), y.shape[2:], 1, timeout=t), y

    async def pad(self) -> Case:
        x, left = self.image(np.int8), self.pick(0, 5)
        y = np.pad(x, [(0, 0), (0, 0), (0, 0), (left, 0)], "edge")
        return lambda t: self.client.pad(x, left=left, mode="replicate", timeout=t), y

    async def clone(self) -> Case:
        x, dtype = self.image(np.int8), self.floats()
        return lambda t: self.client.clone(x, dtype=dtype, timeout=t), x.astype(dtype)

    async def activation(self) -> Case:
        x = self.image(self.floats())
        return lambda t: self.client.activation(x, "abs", timeout=t), np.abs(x)

    async def activation_backward(self) -> Case:
        x = self.image(self.floats())
        y = np.where(x > 0, -x, 0).astype(x.dtype)
        return lambda t: self.client.activation_backward(-x, x, "relu", timeout=t), y

    async def bad(self) -> Case:
        x, kernel = self.image(np.float32), self.pick(200, 2000)
        return lambda t: self.client.unfold(x, kernel, timeout=t), x

    async def call(self) -> str:
        """Makes one call. The outcome starts with "UNEXPECTED" if it is not one that fits."""
        draws = [self.conv2d, self.conv2d, self.quantized_conv2d, self.unfold, self.fold, self.pad]
        draws += [self.clone, self.activation, self.activation_backward, self.bad]
        draw = draws[self.pick(0, len(draws) - 1)]
        start, expected = await draw()
        fate = self.random.choice(["patient", "cancelled", "hurried"], p=[0.8, 0.1, 0.1])
        moment = self.random.uniform(0, 0.01)
        task = asyncio.create_task(start(moment if fate == "hurried" else PATIENCE_SECONDS))
        if fate == "cancelled":
            asyncio.get_running_loop().call_later(moment, task.cancel)
        await asyncio.wait([task])
        if task.cancelled():
            return "cancelled" if fate == "cancelled" else "UNEXPECTED cancellation"
        try:
            y = task.result()
        except convserve.Error as error:
            fitting = ["INVALID_ARGUMENT"] if draw == self.bad else []
            fitting += ["DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED"] if fate == "hurried" else []
            return error.code.name if error.code.name in fitting else f"UNEXPECTED {fate}: {error}"
        right = draw != self.bad and y.dtype == expected.dtype and np.array_equal(y, expected)
        return "right" if right else f"UNEXPECTED answer of {draw.__name__}"


async def soak(target: Target, args: argparse.Namespace) -> None:
    began = time.monotonic()
    outcomes = Outcomes()

    async def keep_calling(caller: Caller) -> None:
        while time.monotonic() < began + args.seconds or outcomes.total() < 500:
            outcomes[await caller.call()] += 1

    async def watch() -> None:
        for tenth in range(1, 11):
            await asyncio.sleep(began + args.seconds * tenth / 10 - time.monotonic())
            pools = ["store", "packed", "arena"]
            held = {p: int(target.metric("convserve_memory_bytes", pool=p)) >> 20 for p in pools}
            print(f"  {tenth * 10:3}%: resident {target.resident_mib()} MiB, of which {held}")

    async with convserve.AsyncClient(target.address) as client:
        callers = [Caller(client, seed) for seed in range(args.callers)]
        await asyncio.gather(watch(), *map(keep_calling, callers))
    shapes = len({shape for caller in callers for shape in caller.shapes})
    print(f"  {outcomes.total()} calls: {dict(outcomes)}")
    print(f"  {shapes} distinct input shapes, {sum(caller.weights for caller in callers)} weights")
    require(not any(name.startswith("UNEXPECTED") for name in outcomes), "see above")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_server_argument(parser)
    add_link_argument(parser)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--callers", type=int, default=8)
    parser.add_argument("--memory-mib", type=int, default=256)
    args = parser.parse_args()
    limit = f"--memory-limit={args.memory_mib}MiB"
    with Target(args.server, limit, link_ms=args.link_ms) as target, target.probed():
        asyncio.run(soak(target, args))
        print(f"  peak resident {target.resident_mib(peak=True)} MiB")
        target.require_idle()
        # The client would have hidden these by trying again.
        for code in ["INTERNAL", "UNAVAILABLE"]:
            require(not target.metric("convserve_requests_total", code=code), f"some were {code}")


if __name__ == "__main__":
    main()
