"""Each package, installed outside the checkout, runs a convolution."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tomllib

import convserve

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "client/python"
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]

CMAKE_LISTS = f"""
cmake_minimum_required(VERSION 3.25)
project(user CXX)
find_package(convserve {convserve.__version__} REQUIRED)
add_executable(user main.cc)
target_link_libraries(user PRIVATE convserve::client)
"""
MAIN = """
#include <convserve/client.h>
#include <iostream>

int main(int, char** argv) {
  using namespace convserve::client;
  const Tensor three = Tensor::Of<float>({1, 1, 1, 1}, {3});
  std::cout << Client(argv[1]).Conv2d(three, three).output.values<float>()[0];
}
"""
SCRIPT = """
import sys, convserve
with convserve.Client(sys.argv[1]) as client:
    print(client.conv2d([[[3]]], [[[[3]]]]).item(), convserve.__file__)
"""


def run(*words, **options):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def check_binaries(start_server, tmp_path):
    """Runs the server and the command that lie under a prefix, and returns the server."""

    def check(prefix):
        server = start_server(folder=prefix / "bin")
        np.save(tmp_path / "x.npy", np.float32([[[[3]]]]))
        words = ["conv2d", "x.npy", "--weight", "x.npy", "-o", "y.npy", "--server", server.address]
        run(prefix / "bin/convserve", *words, cwd=tmp_path, env={})
        assert np.load(tmp_path / "y.npy").item() == 9
        return server

    return check


def test_cmake_install_and_find_package(binaries, check_binaries, tmp_path):
    run("cmake", "--install", binaries.parent, "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved")
    server = check_binaries(prefix)
    assert not any(str(ROOT) in file.read_text() for file in prefix.rglob("*.cmake"))

    (tmp_path / "CMakeLists.txt").write_text(CMAKE_LISTS)
    (tmp_path / "main.cc").write_text(MAIN)
    run("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert run(tmp_path / "build/user", server.address) == "9"


def test_debian_package(binaries, check_binaries, tmp_path):
    run("cpack", "--config", binaries.parent / "CPackConfig.cmake", "-B", tmp_path)
    [package] = tmp_path.glob(f"convserve_{convserve.__version__}_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert all(name in depends for name in ["libdnnl", "libexif", "libgrpc++", "libspng"])
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    check_binaries(tmp_path / "root/usr")
    assert (tmp_path / "root/usr/include/convserve/client.h").exists()


def test_python_package_from_a_git_url(server, tmp_path):
    repository, site = tmp_path / "repository", tmp_path / "site"
    shutil.copytree(PACKAGE, repository / "client/python")
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Test"]:
        run(*git, *words)
    url = f"git+{repository.as_uri()}#subdirectory=client/python"
    run(*PIP, "install", "--no-deps", "--target", site, url)
    output = run(sys.executable, "-c", SCRIPT, server.address, cwd=site)
    assert output == f"9.0 {site}/convserve/__init__.py\n"
    assert (site / "convserve/py.typed").exists()


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the oldest libraries stop at Python 3.11")
def test_wheel_with_the_oldest_libraries_that_it_declares(binaries, tmp_path):
    """The newest are those in tests/requirements.txt, which every other test uses."""
    declared = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]["dependencies"]
    oldest = [requirement.replace(">=", "==") for requirement in declared]
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, PACKAGE)
    [wheel] = tmp_path.glob("convserve-*-py3-none-any.whl")
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    wanted = [wheel, *oldest, f"pytest=={pytest.__version__}"]
    run(python, *PIP[1:], "install", "--no-compile", "--only-binary", ":all:", *wanted)

    here = Path(__file__).parent
    tests = [here / "test_ops.py", here / "test_python.py"]
    tests += [f"{here}/test_retries.py::test_passing_failures_are_retried_with_a_size_hint"]
    tests += [f"{here}/test_access.py::test_mutual_tls_with_a_token"]
    env = os.environ | {"PYTHONPATH": "", "CONVSERVE_TEST_BIN": str(binaries)}
    options = ["-k", "not command", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inner"]
    run(python, "-m", "pytest", *options, *tests, cwd=tmp_path, env=env)
