"""Overloads a server of its own in three ways, and prints what came of it.

The exit status tells of correctness alone: a wrong answer, an unexpected error, a starved caller or
memory that never came back. Times and sizes are for the reader to judge.
"""

import argparse
import contextlib
import functools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

from convserve.v1 import convserve_pb2 as pb
from stalls import STALLS
from target import (
    MIB,
    Outcomes,
    Relu,
    Target,
    add_link_argument,
    add_server_argument,
    connect,
    require,
)


def start(args: argparse.Namespace, *flags: str) -> Target:
    return Target(args.server, f"--memory-limit={args.memory_mib}MiB", *flags, link_ms=args.link_ms)


def flood(args: argparse.Namespace) -> None:
    """Many callers with large requests, each on its own connection."""

    def caller(address: str, calls: list[Relu], hinted: bool, number: int) -> Outcomes:
        with connect(address) as channel:
            mine = random.Random(number).choices(calls, k=args.rounds)
            return Outcomes(relu.call(channel, hinted) for relu in mine)

    equal = [args.request_mib] * 8
    # Up to the largest request allowed. Mixed sizes leave holes in the heap.
    mixed = list(np.geomspace(0.01, 0.99, 12) * min(args.memory_mib / 8, 256))
    for name, sizes, hinted in [
        (f"{args.request_mib} MiB", equal, True),
        (f"{args.request_mib} MiB and no size hint", equal, False),
        (f"{mixed[0]:.1f} to {mixed[-1]:.1f} MiB", mixed, True),
    ]:
        print(f"{args.callers} callers with {name}")
        calls = [Relu(int(size * MIB), seed) for seed, size in enumerate(sizes)]
        with start(args) as target, target.probed(), ThreadPoolExecutor(args.callers) as threads:
            began = time.monotonic()
            each = functools.partial(caller, target.address, calls, hinted)
            outcomes = sum(threads.map(each, range(args.callers)), Outcomes())
            peak = target.resident_mib(peak=True)
            print(f"  {dict(outcomes)} in {time.monotonic() - began:.1f} s")
            print(f"  peak resident {peak} MiB, {peak / args.memory_mib:.2f} times the limit")
            require(set(outcomes) - {"RESOURCE_EXHAUSTED"} == {"right"}, "unexpected outcomes")
            target.require_idle()


def stall(args: argparse.Namespace) -> None:
    """One good caller, behind enough stalled ones to fill the memory several times."""
    relu = Relu(int(args.request_mib * MIB))
    for name, begin in STALLS.items():
        print(f"{args.stalled} callers that {name}")
        with start(args) as target, target.probed(), connect(target.address) as channel:
            outcomes = Outcomes()
            waits: list[float] = []
            with contextlib.ExitStack() as stalled:
                for _ in range(args.stalled):
                    begin(stalled, target.address, relu)
                last = time.monotonic()
                while len(waits) < 10:
                    outcomes[outcome := relu.call(channel)] += 1
                    require(outcome in ["right", "RESOURCE_EXHAUSTED"], outcome)
                    require(time.monotonic() - last < 100, "the good caller starved")
                    if outcome == "right":
                        waits.append(time.monotonic() - last)
                        last += waits[-1]
                ended = {
                    pool: target.metric("convserve_stalled_calls_total", pool=pool)
                    for pool in ["receive", "tensors"]
                }
            print(f"  the good caller: {dict(outcomes)}; stalled calls ended: {ended}")
            print(
                f"  between its answers: median {np.median(waits):.2f} s, most {max(waits):.2f} s"
            )
            print(f"  peak resident {target.resident_mib(peak=True)} MiB")
            target.require_idle()


class Convolution:
    """A call that costs the server far more than it costs us."""

    def __init__(self, channel: grpc.Channel) -> None:
        weight = pb.Tensor(shape=[64, 32, 17, 17], data=np.ones(64 * 32 * 289, "f").tobytes())
        image = pb.Tensor(shape=[32, 48, 48], dtype="DTYPE_UINT8", data=b"\1" * (32 * 48 * 48))
        put = self._method(channel, "PutTensor")
        stored = put(pb.PutTensorRequest(tensor=weight).SerializeToString())
        weight = pb.Tensor(id=pb.PutTensorResponse.FromString(stored).id)
        self._request = pb.Conv2dRequest(input=image, weight=weight).SerializeToString()
        self._answer = np.full(64 * 32 * 32, 32 * 289, "f").tobytes()
        self._conv2d = self._method(channel, "Conv2d")

    @staticmethod
    def _method(channel: grpc.Channel, name: str) -> "grpc.UnaryUnaryMultiCallable[bytes, bytes]":
        return channel.unary_unary(f"/convserve.v1.ConvService/{name}")

    def start(self, timeout: float | None) -> "grpc.Future[bytes]":
        hint = (("convserve-request-bytes", str(len(self._request))),)
        return self._conv2d.future(self._request, timeout, hint)

    def outcome(self, call: "grpc.Future[bytes]") -> str:
        if isinstance(error := call.exception(), grpc.RpcError):
            return error.code().name
        right = pb.Conv2dResponse.FromString(call.result()).output.data == self._answer
        return "right" if right else "wrong"


def peak_rate(convolution: Convolution, seconds: float) -> float:
    """Answers a second, with four callers who have no deadline."""
    began = time.monotonic()

    def caller(_: int) -> int:
        answers = 0
        while time.monotonic() < began + seconds:
            require(convolution.outcome(convolution.start(None)) == "right", "a call failed")
            answers += 1
        return answers

    with ThreadPoolExecutor(4) as threads:
        return sum(threads.map(caller, range(4))) / (time.monotonic() - began)


def offer(
    convolution: Convolution, rate: float, args: argparse.Namespace
) -> tuple[Outcomes, float]:
    """Starts calls at random, however the earlier ones fare. Also returns the seconds it took."""
    outcomes: list[str] = []
    ended = threading.Semaphore(0)

    def record(call: "grpc.Future[bytes]") -> None:
        outcomes.append(convolution.outcome(call))
        ended.release()

    arrivals = random.Random(0)
    due = began = time.monotonic()
    count = max(int(rate * args.seconds), 1)
    for _ in range(count):
        time.sleep(max(due - time.monotonic(), 0))
        convolution.start(args.deadline).add_done_callback(record)
        due += arrivals.expovariate(rate)
    for _ in range(count):
        ended.acquire()
    return Outcomes(outcomes), time.monotonic() - began


def deadlines(args: argparse.Namespace) -> None:
    """Alternates between finding the peak and offering three times as much."""
    print(f"3 times capacity, with deadlines of {args.deadline} s")
    # One thread computes, so that the callers do not take its core.
    with start(args, "--threads=1") as target, connect(target.address) as channel:
        convolution = Convolution(channel)
        peak_rate(convolution, args.seconds / 5)
        outcomes = Outcomes()
        peaks, useful, busy = [], [], []
        for _ in range(args.rounds):
            peaks.append(peak_rate(convolution, args.seconds))
            before = target.metric("convserve_device_busy_seconds_total")
            these, seconds = offer(convolution, 3 * peaks[-1], args)
            busy.append((target.metric("convserve_device_busy_seconds_total") - before) / seconds)
            useful.append(these["right"] / seconds)
            outcomes += these
        target.require_idle()
    accepted = max(outcomes["right"] + outcomes["DEADLINE_EXCEEDED"], 1)
    print(f"  {dict(outcomes)}")
    print(f"  answers a second: {np.round(peaks)} at the peak, {np.round(useful)} when overloaded")
    print(f"  useful throughput {sum(useful) / sum(peaks):.1%} of the peak")
    print(f"  the device was busy for {np.mean(busy):.1%} of the time when overloaded")
    print(f"  {outcomes['right'] / accepted:.1%} of the accepted calls finished in time")
    require(set(outcomes) <= {"right", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED"}, "see above")


def main() -> None:
    parts = {part.__name__: part for part in [flood, stall, deadlines]}
    parser = argparse.ArgumentParser(description=__doc__)
    add_server_argument(parser)
    add_link_argument(parser)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--memory-mib", type=int, default=512)
    parser.add_argument("--request-mib", type=float, default=18)
    parser.add_argument("--callers", type=int, default=128)
    parser.add_argument("--stalled", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=5, help="of each round with deadlines")
    parser.add_argument("--deadline", type=float, default=0.25)
    args = parser.parse_args()
    for name in [args.only] if args.only else parts:
        parts[name](args)


if __name__ == "__main__":
    main()
