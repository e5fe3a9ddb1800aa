"""The server end to end: callers who share batches must each get their own, right answer."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from bundle import Bundle
from families import FAMILIES, Writer
from figures import heading, row
from networks import MEAN, NETWORKS, SCALE, Network
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]
CALLERS = 16
FALLBACKS = "replay", "engine", "relu", "convolution", "matmul"
WEIGHT = np.random.default_rng(0).integers(-2, 3, (10, 5, 3, 3))
BIAS = np.arange(10) - 5


def _conv2d(x: Array) -> Array:
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.asarray(np.einsum("nchwij,kcij->nkhw", windows, WEIGHT) + BIAS[:, None, None])


def _unfold(x: Array) -> Array:
    columns = sliding_window_view(x, (2, 3), (2, 3)).transpose(0, 1, 4, 5, 2, 3)
    return columns.reshape(len(x), 5 * 2 * 3, -1)


def _convolution(op: str, dtype: str, bias: str) -> str:
    return f"{op} --weight weight_{dtype}.npy --bias bias_{bias}.npy --padding 1"


# A dtype, a command, and its answer. Small integers make every sum exact, even in float16.
CASES: list[tuple[str, str, Any]] = [
    ("float32", _convolution("conv2d", "float32", "float32"), _conv2d),
    (
        "float16",
        _convolution("conv2d", "float16", "float16") + " --activation relu",
        lambda x: _conv2d(x).clip(0),
    ),
    ("int8", _convolution("quantized-conv2d", "int8", "int32"), _conv2d),
    ("float16", "unfold --kernel-size 2,3", _unfold),
    (
        "uint8",
        "pad --left 2 --mode reflect",
        lambda x: np.pad(x, [(0, 0)] * 3 + [(2, 0)], "reflect"),
    ),
    ("float32", "clone --memory-format channels_last", lambda x: x.transpose(0, 2, 3, 1)),
    ("float16", "activation hardtanh", lambda x: x.clip(-1, 1)),
]


def concurrent_callers(bundle: Bundle) -> None:
    """Each caller is a process, with an input of its own. Two kinds of call are mixed at a time."""
    for dtype in "float32", "float16", "int8", "int32":
        np.save(f"weight_{dtype}", WEIGHT.astype(dtype))
        np.save(f"bias_{dtype}", BIAS.astype(dtype))

    def call(index: int) -> tuple[bool, int]:
        dtype, line, answer = CASES[(index // CALLERS + index % 2) % len(CASES)]
        low = 0 if dtype == "uint8" else -4
        x = np.random.default_rng(index).integers(low, 5, (1 + index % 3, 5, 13, 17))
        np.save(f"x{index}", x.astype(dtype))
        op, *flags = line.split()
        said = bundle.run(
            "convserve",
            op,
            f"x{index}.npy",
            *flags,
            "-o",
            f"y{index}.npy",
            "--server",
            server.address,
        )
        batch = int(re.findall(r"in a batch of (\d+)", said)[0])
        right = np.array_equal(np.load(f"y{index}.npy"), answer(x))
        if not right:
            print(f"call {index} got a wrong answer: {dtype} {line}")
        return right, batch > len(x)

    with (
        bundle.server("--max-batch-delay", "250ms") as server,
        ThreadPoolExecutor(CALLERS) as pool,
    ):
        right, shared = np.array(list(pool.map(call, range(CALLERS * len(CASES))))).sum(0)
    calls = CALLERS * len(CASES)
    heading("Calls", "Exactly right", "Shared a batch")
    row(calls, right, shared)
    if right < calls:
        raise SystemExit(f"{calls - right} of {calls} answers were wrong")
    if shared == 0:
        raise SystemExit("no call shared a batch, so batching was not checked")


def _outputs(bundle: Bundle, name: str, files: list[str], *flags: str) -> tuple[Array, list[int]]:
    """And how many batches were replayed, and how often each fallback was taken."""
    batching = ["--max-batch", CALLERS, "--max-batch-delay", "20ms"]
    out = Path(name + "".join(flags))
    with bundle.server("--models", name, *batching, *flags) as server:
        options = ["--input-format", "channels_last", "--jobs", CALLERS, "--server", server.address]
        bundle.run("convserve", "run", name, *files, "-o", out, *options)
        names = [f'fallbacks_total{{kind="{kind}"}}' for kind in FALLBACKS]
        counts = [int(server.metric(f"convserve_{one}")) for one in ["replayed_batches", *names]]
    return np.array([np.load(out / file).ravel() for file in files], float), counts


def _pictures(bundle: Bundle, count: int) -> tuple[Array, list[str]]:
    """And their files. Pure noise would give every picture nearly the same outputs."""
    rng = np.random.default_rng(1)
    size = 64 if bundle.rehearsal else 224
    tints = rng.integers(0, 192, (count, 1, 1, 3))
    pictures = (tints + rng.integers(0, 64, (count, size, size, 3))).astype("u1")
    files = [f"{i}.npy" for i in range(count)]
    for file, picture in zip(files, pictures, strict=True):
        np.save(file, picture)
    return pictures, files


def _heading() -> None:
    columns = "Nearest their own reference", "Worst error, over the largest output", "Replays"
    heading("Network", *columns, *(f"Fallbacks: {kind}" for kind in FALLBACKS))


def _agree(name: str, actual: Array, expected: Array, counts: list[int], bound: float) -> bool:
    distances = np.abs(actual[:, None] - expected).max(2)
    error = (distances.diagonal() / np.abs(expected).max(1)).max()
    own = (distances.argmin(1) == range(len(actual))).sum()
    row(name, f"{own} of {len(actual)}", f"{error:.1e}", *counts)
    return bool(error < bound and own == len(actual))


def families(bundle: Bundle) -> None:
    """Through the server, beside a server on the CPU."""
    _, files = _pictures(bundle, CALLERS)
    _heading()
    wrong = []
    for name, (write, bound) in FAMILIES.items():
        Path(name).mkdir()
        Path(name, f"{name}.onnx").write_bytes(write(Writer(bundle.rehearsal)))
        actual, counts = _outputs(bundle, name, files)
        expected, _ = _outputs(bundle, name, files, "--device", "cpu", "--max-batch", "1")
        if not _agree(name, actual, expected, counts, bound):
            wrong.append(name)
    if wrong:
        raise SystemExit(f"the outputs of {', '.join(wrong)} differ from the CPU's")


def networks(bundle: Bundle) -> None:
    """float16 through the server, whose own check they must pass, beside PyTorch in float32."""
    import torch

    pictures, files = _pictures(bundle, 2 * CALLERS)
    x = torch.from_numpy(((pictures.transpose(0, 3, 1, 2) - MEAN) * SCALE).astype("f"))

    _heading()
    wrong = []
    for name, precision in [("resnet50", "exact"), *((name, "fast") for name in NETWORKS)]:
        network = Network(name, bundle.rehearsal)
        network.write(Path(name), "float16")
        actual, counts = _outputs(bundle, name, files, "--precision", precision)
        expected = network.in_pytorch("cpu", torch.float32)(x).numpy()
        # About 70 roundings of 2^-11 each lie on a path, and they add up as a random walk at worst.
        if not _agree(f"{name}, {precision}", actual, expected, counts, 0.01):
            wrong.append(name)
    if wrong:
        raise SystemExit(f"the logits of {', '.join(wrong)} differ from PyTorch's")
