"""Measures the server beside its peers. docs/performance.md says what this needs."""

import argparse
import contextlib
import os
import re
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path

import convserve
import network_cases
import peers
import report
import serving_cases
import triton_cases
from contest import Case, Result, measure
from op_cases import OpCases
from target import Target, add_server_argument

DOCS = Path(__file__).parents[1] / "docs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_server_argument(parser)
    parser.add_argument("--only", default="", help='a regular expression for "GROUP: ROW"')
    parser.add_argument("--seconds", type=float, default=0.15, help="for each side of an op's row")
    parser.add_argument("--threads", type=int, nargs="+", help="by default, one and all")
    parser.add_argument("--triton", type=Path, help="a Python that has nvidia-pytriton")
    parser.add_argument("--models", type=Path, help="a folder that keeps the exported networks")
    parser.add_argument("--write", action="store_true", help="update the pages and the chart")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # PyTorch's, about its exporter and its tracer.
    cores = len(os.sched_getaffinity(0))
    results: list[Result] = []

    def wanted(cases: Iterable[Case]) -> list[Case]:
        return [case for case in cases if re.search(options.only, f"{case[0]}: {case[1]}")]

    def run(cases: Iterable[Case], threads: int, seconds: float) -> None:
        for case in wanted(cases):
            results.append(r := measure(case, threads, seconds))
            beside = ", ".join(f"{time / r.ours:.2f}x {peer}" for peer, time in r.peers.items())
            print(f"[{threads}] {r.group}: {r.name}: {r.ours * 1e3:.3f} ms, {beside}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        models = options.models or Path(folder)
        needed = network_cases.export(models, options.only)
        serve = [f"--models={models}", f"--load-model={','.join(needed)}"] if needed else []
        for threads in options.threads or sorted({1, cores}):
            peers.set_up(threads)
            target = Target(options.server, "--device=cpu", f"--threads={threads}", *serve)
            with target, convserve.Client(target.address) as client:
                run(OpCases(client, threads), threads, options.seconds)
                run(network_cases.cases(client, threads, models), threads, 6 * options.seconds)
    with contextlib.ExitStack() as servers:
        run(serving_cases.cases(options.server.parent, servers), cores, 0)
        if options.triton:
            run(triton_cases.cases(options.server.parent, options.triton, servers), cores, 0)

    print(f"\n{report.summary(results)}")
    if options.write:
        report.write_pages(DOCS, results)


if __name__ == "__main__":
    main()
