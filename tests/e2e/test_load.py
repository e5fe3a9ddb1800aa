"""Short runs of the benchmarks of load and links, whose exit status tells of correctness alone."""

import subprocess
import sys
from pathlib import Path

import pytest

BENCH = Path(__file__).parents[2] / "bench"
SMALL = "--memory-mib=64 --request-mib=6"


@pytest.mark.parametrize(
    "command",
    [
        f"overload.py --only=flood {SMALL} --callers=24 --rounds=1",
        f"overload.py --only=stall {SMALL} --stalled=3",
        "overload.py --only=deadlines --rounds=1 --seconds=1",
        "soak.py --seconds=5",
        "links.py --only=replicas --seconds=4",
    ],
)
def test_no_answer_is_wrong_or_lost(binaries, command):
    script, *flags = command.split()
    server = f"--server={binaries / 'convserve-server'}"
    subprocess.run([sys.executable, BENCH / script, server, *flags], check=True, timeout=900)
