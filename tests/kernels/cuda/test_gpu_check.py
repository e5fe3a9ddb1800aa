"""scripts/gpu-check with no GPU: its refusal, and a rehearsal in which some steps fail."""

import importlib.util
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def gpu_check(binaries, tmp_path_factory):
    """Runs a bundle whose op suite is a program that fails, on a host whose PyTorch is broken."""
    folder = tmp_path_factory.mktemp("a host")
    (folder / "ops_cpu_test").symlink_to("/bin/false")
    for name in "convserve", "convserve-server", "time_kernels":
        (folder / name).symlink_to(binaries / name)
    (folder / "torch.py").write_text("raise ImportError('no PyTorch here')")
    bundle = folder / "bundle.tar.gz"
    env = os.environ | {"CONVSERVE_TEST_BIN": str(folder), "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([ROOT / "scripts/gpu-bundle", bundle], env=env, check=True)
    env |= {"PYTHON": sys.executable, "PYTHONPATH": str(folder)}

    def run(*args):
        command = [ROOT / "scripts/gpu-check", bundle, *args]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=500)

    return run


def test_with_no_gpu_it_says_why_and_does_nothing(gpu_check, tmp_path):
    result = gpu_check(tmp_path / "results")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("gpu-check: no usable GPU: ")
    assert not (tmp_path / "results").exists()


def test_it_goes_on_past_failed_steps(gpu_check, tmp_path):
    result = gpu_check(tmp_path / "the results", "--rehearse")
    report = (tmp_path / "the results/report.md").read_text()
    assert result.returncode == 1
    assert report.startswith("# Rehearsal: no GPU")
    assert "| Op suite | FAILED: exit status 1 |" in report
    assert "| ViT, YOLO and int8 | passed |" in report
    assert "| Concurrent callers | passed |" in report
    assert "| Bandwidth | FAILED: exit status 1; ImportError: no PyTorch here |" in report
    assert "| Batching | passed |" in report
    assert "5 times: not judged" in report
    assert "not reached" not in report


def test_only_picks_steps(gpu_check, tmp_path):
    result = gpu_check(tmp_path, "--rehearse", "--only", "batching", "serving")
    assert result.returncode == 0, result.stdout
    assert re.findall(r"\| (.*) \| passed", result.stdout) == [
        "ResNet-50 through the server",
        "Batching",
    ]
    assert "invalid choice: 'speed'" in gpu_check(tmp_path, "--only", "speed").stderr


def test_step_that_hangs_or_is_missing_leaves_the_next_its_time(tmp_path):
    spec = importlib.util.spec_from_file_location("steps", ROOT / "bench/gpu/steps.py")
    steps = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(steps)
    bad = [steps.Step("hangs", ["sleep", "600"]), steps.Step("absent", [str(tmp_path / "none")])]
    phases = [steps.Phase(0.2, bad), steps.Phase(60, [steps.Step("good", ["echo", "| 7 |"])])]
    assert not steps.run_all("# Title", phases, tmp_path, time.monotonic())
    report = (tmp_path / "report.md").read_text()
    assert "| hangs | FAILED: out of time |" in report
    assert "| absent | FAILED: cannot run " in report
    assert report.endswith("## good\n\n| 7 |\n")
