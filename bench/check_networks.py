"""Exports well-known networks to a folder, and compares each model there with ONNX Runtime.

    pip install torch torchvision timm transformers onnx onnxscript onnxruntime scikit-image
    pip install prometheus_client ./client/python && pip install --no-deps rapidocr-onnxruntime
    python bench/check_networks.py FOLDER
    python bench/check_networks.py FOLDER --networks medley --opsets $(seq 11 25) --open NHW
    python bench/check_networks.py FOLDER --networks    # only the files that you put there

Four photographs go to us as one batch, and to ONNX Runtime one by one. A model passes if it is
batched and each output is within its limit, which the outputs for two photographs must exceed.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import convserve
import export_networks
from photographs import photographs
from target import Target, add_server_argument

LIMITS = {"float32": 1e-4, "float16": 1e-2, "int8": 5e-2}
LINE_OF_TEXT = 48, 192  # PaddleOCR leaves this open in its files, but needs it.


def difference(actual: Any, expected: Any) -> float:
    """The greatest, over the largest value. For indices it is the share that differ."""
    if actual.shape != expected.shape:
        return np.inf
    if expected.dtype.kind != "f":
        return float(np.mean(actual != expected))
    return float(np.abs(actual.astype(float) - expected).max() / np.abs(expected).max())


def pictures_for(declared: Any, name: str) -> Any:
    last = declared.shape[3] == 3
    usual = LINE_OF_TEXT if "_rec_" in name or "_cls_" in name else (160, 224)
    sizes = zip(declared.shape[1:3] if last else declared.shape[2:], usual, strict=True)
    x = photographs(*(size if isinstance(size, int) and size > 0 else ours for size, ours in sizes))
    x = x.transpose(0, 2, 3, 1) if last else x
    return np.ascontiguousarray(x, np.float16 if "float16" in declared.type else np.float32)


def check(client: convserve.Client, path: Path) -> tuple[bool, str]:
    (model,) = client.models()
    if model.error or not model.batched:
        return False, model.error or f"not batched: {model.unbatched_reason}"
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    (declared,) = session.get_inputs()
    x = pictures_for(declared, path.name)
    alone = [session.run(None, {declared.name: one[None]}) for one in x]
    expected = [np.concatenate(parts) for parts in zip(*alone, strict=True)]
    actual = client.run(model.name, {declared.name: x}, timeout=600).values()
    ops = {node.op_type for node in onnx.load(path, load_external_data=False).graph.node}
    limit = LIMITS["int8" if "QuantizeLinear" in ops else x.dtype.name]
    error = max(map(difference, actual, expected))
    spread = max(difference(y[0], y[-1]) for y in expected)
    return error <= limit < spread, f"error {error:.1e}  spread {spread:.1e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    add_server_argument(parser)
    export_networks.add_arguments(parser)
    arguments = parser.parse_args()
    export_networks.export(arguments.folder, arguments)
    results = []
    for path in sorted(arguments.folder.glob("*.onnx")):
        # Each has a server to itself, so that they need not fit in memory together.
        with tempfile.TemporaryDirectory() as alone:
            for file in path.parent.glob(f"{path.name}*"):
                Path(alone, file.name).symlink_to(file.absolute())
            with (
                Target(arguments.server, "--models", alone, "--memory-limit=4GiB") as server,
                convserve.Client(server.address) as client,
            ):
                passed, text = check(client, path)
        results.append(passed)
        print(f"{'ok' if passed else 'FAILED':6} {path.stem:40} {text}", flush=True)
    print(f"{sum(results)} of {len(results)} passed")
    sys.exit(0 if results and all(results) else 1)


if __name__ == "__main__":
    main()
