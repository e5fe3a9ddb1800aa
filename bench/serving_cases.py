"""Servers under load from `convserve bench`. The time of a call is 1 over the calls per second."""

import contextlib
import functools
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import convserve
from contest import Case, Timer, Timers
from op_cases import data
from peers import agree
from target import Target, peer_server

SECONDS = ("--warmup=0.1", "--duration=0.5")


def cases(binaries: Path, stack: contextlib.ExitStack) -> Iterator[Case]:
    def load(address: str, callers: int, work: Sequence[str]) -> Timer:
        command = [str(binaries / "convserve"), "bench", *work, f"--server={address}", "--json"]

        def timer() -> float:
            text = subprocess.check_output([*command, f"--concurrency={callers}", *SECONDS])
            row = json.loads(text)[0]
            if row["failures"]:
                raise SystemExit(f"{' '.join(work)}: calls failed: {row['failures']}")
            return 1 / float(row["calls_per_second"])

        return timer

    @functools.cache
    def ours(*flags: str) -> str:
        return stack.enter_context(Target(binaries / "convserve-server", *flags)).address

    @functools.cache
    def peer(*command: str | Path) -> str:
        return stack.enter_context(peer_server(*command))

    def relu(kib: int, callers: int) -> Timers:
        work = ["activation", f"random:{kib * 256}", "relu"]
        echo = binaries / "echo-server"
        return load(ours(), callers, work), {"an echo": [load(peer(echo), callers, work)]}

    def convolutions(channels: int, side: int) -> Timers:
        shapes = (1, channels, side, side), (channels, channels, 3, 3)
        x, weight = (f"random:{','.join(map(str, shape))}" for shape in shapes)
        work = ["conv2d", x, f"--weight={weight}", "--padding=1"]
        python = peer(sys.executable, Path(__file__).with_name("torch_server.py"))
        outputs = []
        for address in (ours(), python):
            with convserve.Client(address) as client:
                stored = client.put(data(shapes[1], "float32"))
                outputs.append(client.conv2d(data(shapes[0], "float32"), stored, padding=1))
        agree("conv2d", outputs[0], outputs[1], 1e-5)
        return load(ours(), 32, work), {
            "Python and PyTorch": [load(python, 32, work)],
            "--max-batch 1": [load(ours("--max-batch=1"), 32, work)],
        }

    yield "relu on 4 KiB", "32 in flight", functools.partial(relu, 4, 32)
    for callers in (1, 8):
        yield "relu on 784 KiB", f"{callers} in flight", functools.partial(relu, 784, callers)
    for channels, side in [(8, 16), (32, 8), (16, 32)]:
        name = f"3x3, {channels} to {channels}, {side}"
        yield "32 callers' convolutions", name, functools.partial(convolutions, channels, side)
