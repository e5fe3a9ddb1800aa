"""The fenced blocks of the README, docs/ and examples/, and a place to run them.

A fence names its language, and the block is run unless the fence also gives a reason not to:

    ```sh skip=docker

A page's blocks run in order, each as a program of its own, in one folder that holds photo.jpg,
models/resnet18 (a stand-in) and copies of deploy/, examples/ and proto/. HOST:50051,
HOST:8000 and HOST:9464 reach the page's own server.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import onnx
from markdown_it import MarkdownIt
from PIL import Image

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])

# test_monitoring.py runs promql. A cmake block links my_program, the page's next cpp block.
RUN = {"sh", "python", "cpp", "cmake", "promql"}
DATA = {"text", "json", "yaml", "proto", "mermaid"}
# "build" is for the commands that build, test or benchmark the project itself.
REASONS = {"build", "docker", "download", "gpu", "kubernetes", "pytorch"}

MODEL = """<ir_version: 10, opset_import: ["": 18]>
graph (float[1,3,224,224] input) => (float[1,3] output) {
    means = GlobalAveragePool(input)
    output = Flatten(means)
}"""

TIMM_CONFIG = """{"pretrained_cfg":
    {"input_size": [3, 224, 224], "interpolation": "bicubic", "mean": [0.5], "std": [0.5]}}"""

CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.25)
project(example CXX)
add_executable(my_program main.cc)
"""
LINK = "find_package(convserve REQUIRED)\ntarget_link_libraries(my_program convserve::client)\n"
BUILD_AND_RUN = """
cmake --install "$1" --prefix "$PWD/cpp/prefix"
cmake -G Ninja -S cpp -B cpp/build -DCMAKE_PREFIX_PATH="$PWD/cpp/prefix"
cmake --build cpp/build
cpp/build/my_program
"""


@dataclass
class Block:
    place: str
    language: str
    code: str


def blocks(page):
    """The blocks that are to be run."""
    for token in MarkdownIt().parse(page.read_text()):
        if token.type not in ("fence", "code_block"):
            continue
        place = f"{page.name}:{token.map[0] + 1}"
        language, _, mark = token.info.partition(" ")
        if mark:
            marks = [f"skip={reason}" for reason in sorted(REASONS)]
            assert mark in marks, f"{place}: expected one of {marks} after the language"
        elif language not in DATA:
            assert language in RUN, f"{place}: expected a fence with one of {sorted(RUN | DATA)}"
            yield Block(place, language, token.content)


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


class Workspace:
    """A folder laid out like a built checkout, and a server. Use it in a `with`."""

    def __init__(self, folder, binaries):
        self.folder = folder
        self.binaries = binaries
        self.link = LINK
        self.address, self.metrics, self.http = (f"localhost:{port}" for port in free_ports(3))
        for name in ["deploy", "examples", "proto"]:
            shutil.copytree(ROOT / name, folder / name)
        for name in ["build/release/bin", "scripts", "cpp", "server", "models/resnet18"]:
            (folder / name).mkdir(parents=True)
        restart = Path(__file__).with_name("restart_server.sh")
        (folder / "scripts/run").symlink_to(restart)
        (folder / "build/release/bin/convserve-server").symlink_to(restart)
        (folder / "build/release/bin/convserve").symlink_to(binaries / "convserve")
        (folder / "build/venv").symlink_to(sys.prefix)
        picture = Image.effect_mandelbrot((640, 480), (-2, -1, 1, 1), 50)
        picture.convert("RGB").save(folder / "photo.jpg")
        onnx.save(onnx.parser.parse_model(MODEL), folder / "models/resnet18/model.onnx")
        (folder / "models/resnet18/config.json").write_text(TIMM_CONFIG)
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("CONVSERVE_")}
        self.environment |= {
            "PATH": f"{folder}/build/release/bin:{sys.prefix}/bin:{os.environ['PATH']}",
            "CONVSERVE_SERVER": self.address,
            "PAGE_METRICS": self.metrics,
            "PAGE_SERVER": str(binaries / "convserve-server"),
            "PAGE_STATE": str(folder / "server"),
        }

    def __enter__(self):
        self.run(Block("the page's server", "sh", "convserve-server"))
        return self

    def __exit__(self, *_):
        if (pid := self.folder / "server/pid").exists():
            os.kill(int(pid.read_text()), signal.SIGKILL)

    def run(self, block):
        """Returns what the block printed."""
        code = re.sub(r"[\w.-]+:50051", self.address, block.code)
        code = re.sub(r"[\w.-]+:9464", self.metrics, code)
        code = re.sub(r"[\w.-]+:8000", self.http, code)
        shell = ["bash", "-euo", "pipefail", "-c"]
        match block.language:
            case "sh":
                # Starting the server returns by itself here, and a failure must be seen.
                command = [*shell, re.sub(r" &( +#.*)?$", "", code, flags=re.MULTILINE)]
            case "python":
                code = re.sub(
                    r"Client\((?=\s*(\)|(?!address=)\w+=))", rf'\g<0>"{self.address}", ', code
                )
                triton = ROOT / "build/triton-venv/bin/python"
                command = [triton if "tritonclient" in code else sys.executable, "-c", code]
            case "cmake":
                self.link = code
                return ""
            case "cpp":
                (self.folder / "cpp/CMakeLists.txt").write_text(CMAKE_LISTS + self.link)
                (self.folder / "cpp/main.cc").write_text(code)
                command = [*shell, BUILD_AND_RUN, "bash", self.binaries.parent]
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert result.returncode == 0, f"{block.place} failed:\n{result.stdout}{result.stderr}"
        return result.stdout
