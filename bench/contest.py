"""Times us and our peers in turn, so that a change in the machine's speed reaches all alike."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

Timer = Callable[[], float]
"""Does the work once, and returns the seconds that count."""

Timers = tuple[Timer, Mapping[str, Sequence[Timer]]]
"""Ours, and each peer's. A peer with several is run in each way, and its best one counts."""

Case = tuple[str, str, Callable[[], Timers]]
"""A group, a name, and a function that checks that the outputs agree and gives the timers."""

ROUNDS = 5


@dataclass(frozen=True)
class Result:
    group: str
    name: str
    threads: int
    ours: float
    peers: dict[str, float]


def timed(work: Callable[[], object]) -> Timer:
    def timer() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return timer


def measure(case: Case, threads: int, seconds: float) -> Result:
    """Each timer's median, over rounds that give it `seconds` in all, or one run each if 0."""
    group, name, prepare = case
    ours, theirs = prepare()
    timers = list(dict.fromkeys([ours, *(timer for ways in theirs.values() for timer in ways)]))
    samples: dict[Timer, list[float]] = {timer: [] for timer in timers}
    for _ in range(ROUNDS):
        for timer in timers:
            time.sleep(0.02)  # The last one's idle threads spin for a while.
            if seconds > 0:  # Otherwise it is a run of its own, which warms itself.
                timer()
            end = time.perf_counter() + seconds / ROUNDS
            samples[timer].append(timer())
            while time.perf_counter() < end:
                samples[timer].append(timer())
    median = {timer: statistics.median(times) for timer, times in samples.items()}
    peers = {peer: min(median[timer] for timer in ways) for peer, ways in theirs.items()}
    return Result(group, name, threads, median[ours], peers)


def geometric_mean(ratios: Iterable[float]) -> float:
    return math.exp(statistics.fmean(map(math.log, ratios)))
