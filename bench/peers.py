"""PyTorch, ONNX Runtime and OpenVINO, each at its best."""

import ctypes
import functools
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnxruntime
import openvino
import torch
from numpy.typing import NDArray

Array = NDArray[Any]


def set_up(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    # As the server does: keep freed blocks, so that no output pays for fresh pages.
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def to_torch(array: Array) -> Any:
    """With the array's strides."""
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def session(model: bytes | Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Its threads spin within a run, but then leave the cores to whoever is timed next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Or its int8 saturates without VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def openvino_call(model: Path, threads: int) -> Any:
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return functools.partial(request.infer, share_inputs=True, share_outputs=True)


def agree(name: str, ours: Array, theirs: Any, tolerance: float) -> None:
    """Ends the run unless they differ by at most `tolerance` of the largest value."""
    expected = np.asarray(theirs.double() if torch.is_tensor(theirs) else theirs, np.float64)
    if ours.shape != expected.shape:
        raise SystemExit(f"{name}: our shape is {ours.shape}, and the peer's {expected.shape}")
    error = np.abs(ours.astype(np.float64) - expected).max() / np.abs(expected).max()
    if not error <= tolerance:
        raise SystemExit(f"{name}: the outputs differ by {error:.3g} of the largest")
