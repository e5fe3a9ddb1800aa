"""Calls a server of its own over distant and slow links, and prints what came of it.

The exit status tells of correctness alone: a call that failed, or a wrong answer.
"""

import argparse
import contextlib
import functools
import itertools
import math
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

import convserve
from relay import Relay
from target import (
    ACTIVATION,
    Outcomes,
    Relu,
    Target,
    add_server_argument,
    connect,
    peer_server,
    require,
)


def echo(args: argparse.Namespace) -> None:
    """A lone call beside an echo with gRPC's default settings, in turns."""
    print("| Request and reply | Round trip | Ours | The echo | Ratio |\n|---|---|---|---|---|")
    with Target(args.server) as ours, peer_server(args.server.with_name("echo-server")) as peer:
        for size, trip in itertools.product([600_000, 20_000_000], [0, 0.02, 0.08]):
            request = Relu(size).request
            times: list[list[float]] = [[], []]
            # Each round has new connections, since each finds a window of its own.
            for _, (address, its) in itertools.product(
                range(args.rounds), zip([ours.address, peer], times, strict=True)
            ):
                with Relay(address, trip) as relay, connect(relay.address) as channel:
                    method: grpc.UnaryUnaryMultiCallable[bytes, bytes]
                    method = channel.unary_unary(ACTIVATION)
                    for turn in range(12):
                        began = time.perf_counter()
                        method(request)
                        its += [time.perf_counter() - began] * (turn >= 5)
            mine, theirs = (statistics.median(its) * 1e3 for its in times)
            cells = f"{size / 1e6:g} MB | {trip * 1e3:g} ms | {mine:.1f} ms | {theirs:.1f} ms"
            print(f"| {cells} | {mine / theirs:.2f} |", flush=True)


def mixed(args: argparse.Namespace) -> None:
    """64 callers with no size hint and no retries, each on a link of its own."""
    links = [(0.08, 2e6), (0.08, 10e6), (0.02, 50e6), (0.08, math.inf), (0.0, math.inf)]
    end = time.monotonic() + args.seconds

    def caller(address: str, number: int) -> Outcomes:
        trip, rate = links[number % len(links)]
        relu = Relu(20_000_000 if rate > 50e6 and number < 10 else 600_000, number)
        outcomes = Outcomes()
        with Relay(address, trip, rate) as relay, connect(relay.address) as channel:
            while not outcomes or time.monotonic() < end:
                outcomes[relu.call(channel, hinted=False)] += 1
                time.sleep(0.5)
        return outcomes

    with Target(args.server, "--memory-limit=512MiB") as target, ThreadPoolExecutor(64) as threads:
        each = functools.partial(caller, target.address)
        outcomes = sum(threads.map(each, range(64)), Outcomes())
        print(f"64 callers on mixed links: {dict(outcomes)}")
        print(f"  peak resident {target.resident_mib(peak=True)} MiB")
        require(set(outcomes) == {"right"}, "a call failed")


def replicas(args: argparse.Namespace) -> None:
    """Eight callers share 20 Mbit/s to each of two replicas, of which one goes."""

    def caller(client: convserve.Client, done: threading.Event, number: int) -> int:
        x = np.arange(150_000, dtype=np.float32) - number
        answers = 0
        while not done.is_set():
            require(np.array_equal(client.activation(x, "relu"), x.clip(0)), "a wrong answer")
            answers += 1
        return answers

    for kill in False, True:
        with contextlib.ExitStack() as stack:
            targets = [stack.enter_context(Target(args.server)) for _ in range(2)]
            relays = [stack.enter_context(Relay(one.address, 0.08, 20e6)) for one in targets]
            client = stack.enter_context(convserve.Client([one.address for one in relays]))
            threads = stack.enter_context(ThreadPoolExecutor(8))
            done = threading.Event()
            stack.callback(done.set)
            answers = threads.map(functools.partial(caller, client, done), range(8))
            time.sleep(args.seconds / 4)
            targets[0].stop(kill=kill)
            time.sleep(args.seconds / 4)
            done.set()
            print(
                f"A replica is {'killed' if kill else 'drained'}: {sum(answers)} calls, all right"
            )


def main() -> None:
    parts = {part.__name__: part for part in [echo, mixed, replicas]}
    parser = argparse.ArgumentParser(description=__doc__)
    add_server_argument(parser)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=30)
    args = parser.parse_args()
    for name in [args.only] if args.only else parts:
        parts[name](args)


if __name__ == "__main__":
    main()
