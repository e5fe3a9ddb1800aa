"""Checks and measures convserve on this host's GPU. docs/gpu.md describes the steps."""

import argparse
import ctypes
import importlib
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bundle import Bundle
from steps import Phase, Step, run_all

# These try formulas on millions of values, and touch memory as the other tests do.
NO_SWEEPS = "--gtest_filter=-*SixteenBitInput*:*Float32Sweep*"
# racecheck is too slow for large tensors.
SMALL = NO_SWEEPS + ":LargeTest.*"


SECONDS = 570
# In the order in which they run: those that teach most come first.
STEPS = "answers suite networks switches serving bandwidth unfold convolution batching sanitizer"


def _suite(bundle: Bundle, name: str, *arguments: str, tool: str = "") -> Step:
    command = bundle.command(f"ops_{bundle.device}_test", "--gtest_brief=1", *arguments)
    if tool:
        path = os.environ.get("PATH", os.defpath) + ":/usr/local/cuda/bin"
        sanitizer = shutil.which("compute-sanitizer", path=path) or "compute-sanitizer"
        # Calls that fail are the back end's to report, and cuDNN makes some on purpose.
        flags = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        if tool == "racecheck":  # Of cuDNN's kernels, only what they touch is up to us.
            flags += ["--kernel-name", "kns=convserve"]
        command = [sanitizer, *flags, *command]
    return Step(name, command, bundle.environment())


def phases(bundle: Bundle, only: list[str]) -> list[Phase]:
    """The chosen ones share all of the time. Only steps that time nothing share the device."""

    def python(name: str, function: str) -> list[Step]:
        threads = {"OMP_NUM_THREADS": "1"} if bundle.rehearsal else {}
        command = [sys.executable, "-u", *sys.argv, "--step", function]
        return [Step(name, command, os.environ | threads)]

    suites = [
        _suite(bundle, "Op suite"),
        _suite(bundle, "Op suite, 64-bit indices and no cuDNN", NO_SWEEPS, "wide"),
    ]
    sanitizers = [
        _suite(bundle, "compute-sanitizer memcheck", NO_SWEEPS, tool="memcheck"),
        _suite(bundle, "compute-sanitizer racecheck", SMALL, tool="racecheck"),
    ]
    if bundle.rehearsal:
        suites, sanitizers = [_suite(bundle, "Op suite", NO_SWEEPS)], []
    known = {
        "answers": Phase(
            70,
            python("Networks' answers", "answers.networks")
            + python("ViT, YOLO and int8", "answers.families"),
        ),
        "suite": Phase(60, suites + python("Concurrent callers", "answers.concurrent_callers")),
        "networks": Phase(120, python("Networks beside PyTorch", "compute.beside_pytorch")),
        "switches": Phase(70, python("Replay, tuning and fast", "compute.switches")),
        "serving": Phase(55, python("ResNet-50 through the server", "serving.resnet")),
        "bandwidth": Phase(30, python("Bandwidth", "speeds.bandwidth")),
        "unfold": Phase(15, python("Unfold", "speeds.unfold")),
        "convolution": Phase(35, python("Convolution", "speeds.convolution")),
        "batching": Phase(20, python("Batching", "serving.batching")),
        "sanitizer": Phase(105, sanitizers),
    }
    chosen = [known[name] for name in STEPS.split() if name in only and known[name].steps]
    total = sum(phase.seconds for phase in chosen)
    return [Phase(phase.seconds * SECONDS / total, phase.steps) for phase in chosen]


def describe(bundle: Bundle) -> str:
    """The report's first lines. Raises if the device cannot be used."""
    if not bundle.rehearsal:
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise RuntimeError(f"NVIDIA's driver is not installed ({error})") from None
    command = bundle.command("time_kernels", bundle.device, 0)
    probe = subprocess.run(
        command, input="", env=bundle.environment(), capture_output=True, text=True, timeout=60
    )
    if probe.returncode != 0:
        raise RuntimeError(probe.stderr.strip() or f"exit status {probe.returncode}")
    lines = ["# convserve on a GPU", "", f"- Device: {probe.stdout.strip()}"]
    if bundle.rehearsal:
        lines[0] = "# Rehearsal: no GPU, no compute-sanitizer, small sizes and no targets"
    elif shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader", "--id=0"]
        driver = subprocess.run(query, capture_output=True, text=True, timeout=30).stdout
        lines.append(f"- Driver: {driver.strip()}")
    lines.append(f"- Host: {os.cpu_count()} cores, {platform.platform()}")
    lines.append(f"- Bundle: {(bundle.folder / 'version').read_text().strip()}")
    return "\n".join([*lines, f"- Date: {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime())}"])


def main() -> int:
    start = time.monotonic()
    parser = argparse.ArgumentParser("gpu-check", description=__doc__)
    parser.add_argument("results", type=Path, help="the folder for report.md and log.txt")
    parser.add_argument(
        "--rehearse", action="store_true", help="use one CPU thread, and small sizes"
    )
    parser.add_argument(
        "--only",
        nargs="+",
        choices=STEPS.split(),
        default=STEPS.split(),
        metavar="STEP",
        help=f"run only these of: {STEPS}",
    )
    parser.add_argument("--step", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    bundle = Bundle(Path(__file__).absolute().parents[1], arguments.rehearse)

    if arguments.step:
        module, function = arguments.step.split(".")
        with tempfile.TemporaryDirectory(dir=bundle.folder) as scratch:
            os.chdir(scratch)
            getattr(importlib.import_module(module), function)(bundle)
        return 0

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        header = describe(bundle)
    except (OSError, RuntimeError, subprocess.TimeoutExpired) as error:
        sys.exit(f"gpu-check: no usable {'CPU back end' if bundle.rehearsal else 'GPU'}: {error}")
    try:
        arguments.results.mkdir(parents=True, exist_ok=True)
        (arguments.results / "report.md").write_text(header + "\n", "utf-8")
    except OSError as error:
        sys.exit(f"gpu-check: cannot write to {arguments.results}: {error.strerror}")
    print(header, end="\n\n", flush=True)
    try:
        passed = run_all(header, phases(bundle, arguments.only), arguments.results, start)
    except KeyboardInterrupt:
        sys.exit("gpu-check: stopped; the report has the steps that had ended")
    print(f"\nThe figures are in {arguments.results / 'report.md'}.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
