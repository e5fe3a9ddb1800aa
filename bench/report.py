"""Results as the chart and the first table of docs/performance.md, and as docs/results.md."""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import matplotlib.figure

from contest import Result, geometric_mean

# The groups and peers of the chart and the first table.
HEADLINES = {
    ("dense networks, fast", "the faster runtime"): "ResNets, U-Net and YOLO, under fast",
    ("dense networks", "the faster runtime"): "The same, exact",
    ("mobile networks", "the faster runtime"): "MobileNets, EfficientNet and ConvNeXt",
    ("transformers", "the faster runtime"): "ViT-S and DINOv2",
    ("int8 networks", "ONNX Runtime"): "int8 ResNet-50 and MobileNetV2",
    ("conv2d, float32", "PyTorch"): "A lone conv2d",
    ("unfold, float32", "PyTorch"): "A lone unfold",
    ("small model, throughput", "Triton"): "A small model, 32 calls in flight",
}
RESULTS = """# Every measured row

`bench/compare.py --write` generates this page. [Performance](performance.md) has the method.
Each ratio is the peer's time over ours.

## By group

{}
## By row

{}"""


def ratios(results: Iterable[Result]) -> dict[tuple[str, str], dict[int, dict[str, float]]]:
    """The peer's time over ours: by group and peer, then by threads, then by row."""
    grouped: dict[tuple[str, str], dict[int, dict[str, float]]] = collections.defaultdict(dict)
    for result in results:
        for peer, seconds in result.peers.items():
            rows = grouped[result.group, peer].setdefault(result.threads, {})
            rows[result.name] = seconds / result.ours
    return grouped


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def summary(results: Sequence[Result], labels: Mapping[tuple[str, str], str] | None = None) -> str:
    """Of the groups that have labels, or of all."""
    counts = sorted({result.threads for result in results})
    rows = []
    measured = ratios(results)
    for group, peer in [key for key in labels or measured if key in measured]:
        by_threads = measured[group, peer]
        means = [
            f"{geometric_mean(by_threads[n].values()):.2f}" if n in by_threads else ""
            for n in counts
        ]
        worst, name, threads = min(
            (r, name, n) for n, row in by_threads.items() for name, r in row.items()
        )
        rows.append(
            [
                labels[group, peer] if labels else group,
                peer,
                *means,
                f"{worst:.2f}: {name} ({threads})",
            ]
        )
    columns = [f"{n} thread{'s' * (n > 1)}" for n in counts]
    return table(["Work", "Beside", *columns, "Worst row (threads)"], rows)


def every_row(results: Sequence[Result]) -> str:
    rows = [
        [
            r.group,
            r.name,
            r.threads,
            f"{r.ours * 1e3:.3g}",
            ", ".join(f"{seconds / r.ours:.2f} {peer}" for peer, seconds in r.peers.items()),
        ]
        for r in sorted(results, key=lambda r: r.group)
    ]
    return table(["Group", "Row", "Threads", "Our milliseconds", "Ratios"], rows)


def write_pages(docs: Path, results: Sequence[Result]) -> None:
    page, marker = docs / "performance.md", "<!-- summary -->\n"
    page.write_text(
        re.sub(marker + r"(\|.*\n)*", marker + summary(results, HEADLINES), page.read_text())
    )
    (docs / "results.md").write_text(RESULTS.format(summary(results), every_row(results)))
    draw_chart(docs / "performance.svg", results)


def draw_chart(path: Path, results: Sequence[Result]) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10})
    measured = ratios(results)
    bars = {
        f"{label}  /  {peer}": geometric_mean(by_threads[min(by_threads)].values())
        for (group, peer), label in HEADLINES.items()
        if (by_threads := measured.get((group, peer)))
    }
    figure = matplotlib.figure.Figure(figsize=(8.5, 0.3 * len(bars) + 1.1), layout="constrained")
    axes = figure.subplots()
    colours = ["#2b7bba" if ratio >= 1 else "#d9822b" for ratio in bars.values()]
    drawn = axes.barh(list(bars), [ratio - 1 for ratio in bars.values()], left=1, color=colours)
    axes.bar_label(drawn, [f"{ratio:.2f}" for ratio in bars.values()], padding=3)
    axes.set_xscale("log")
    axes.set_xticks([0.5, 1, 2, 5], ["0.5", "1", "2", "5"])
    axes.set_xlim(0.45, max(bars.values()) * 1.5)
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_xlabel("convserve's speed over the peer's, on a CPU (geometric mean)")
    figure.suptitle("Ops and networks on one thread; servers on all cores", fontsize=10)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
