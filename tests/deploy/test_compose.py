"""The compose files as docker-compose reads them, and how they fit the files around them."""

import json
import os
import re
import runpy
import subprocess
from pathlib import Path, PurePosixPath

import pytest
import yaml

from .pages import ROOT

REPLAY = runpy.run_path(ROOT / "deploy/replay_image.py")
STAGES = REPLAY["read_stages"]()


def configuration(*flags, **variables):
    """The services, for a user who has set only these variables."""
    result = subprocess.run(
        ["docker-compose", "-f", "deploy/compose.yaml", *flags, "config"],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"], **variables},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return yaml.safe_load(result.stdout)["services"]


@pytest.fixture(scope="module")
def services():
    return configuration("--profile", "demo")


def mounted(service, path):
    """The file of the checkout that a service sees at a path."""
    for volume in service["volumes"]:
        source, target, _ = volume.split(":")
        if PurePosixPath(path).is_relative_to(target):
            return Path(source) / PurePosixPath(path).relative_to(target)
    pytest.fail(f"nothing is mounted at {path}")


def image_settings():
    lines = [argument for keyword, argument in STAGES["runtime"] if keyword == "ENV"]
    return dict(pair.split("=") for pair in " ".join(lines).split())


def test_only_the_demo_load_needs_a_profile(services):
    profiles = {name: service.get("profiles") for name, service in services.items()}
    assert profiles == {
        "convserve": None,
        "prometheus": None,
        "grafana": None,
        "demo-load": ["demo"],
    }


def test_ports_are_published_on_loopback_alone(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert sorted(ports) == [
        f"127.0.0.1:{port}:{port}/tcp" for port in [3000, 50051, 8000, 9090, 9464]
    ]


def test_the_override_adds_a_gpu(services):
    server = configuration("-f", "deploy/compose.gpu.yaml")["convserve"]
    assert (services["convserve"]["build"]["target"], server["build"]["target"]) == ("cpu", "gpu")
    assert server["image"] != services["convserve"]["image"]
    assert server["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert server["environment"] == services["convserve"]["environment"] | {
        "CONVSERVE_DEVICE": "cuda"
    }


def test_the_server_polls_the_checkouts_models_or_another_folder(services, start_server):
    settings = services["convserve"]["environment"]
    folder = mounted(services["convserve"], settings["CONVSERVE_MODELS"])
    assert folder == ROOT / "models"
    assert mounted(configuration(MODELS="/srv/m")["convserve"], "/models") == Path("/srv/m")
    assert "CONVSERVE_MODEL_POLL" in settings
    assert start_server(env=settings | {"CONVSERVE_MODELS": str(folder)}).stop() == 0


def test_the_demo_load_and_prometheus_find_the_server(services):
    ports = {name: address.removeprefix("0.0.0.0:") for name, address in image_settings().items()}
    load = services["demo-load"]
    assert load["environment"]["CONVSERVE_SERVER"] == "convserve:" + ports["CONVSERVE_LISTEN"]
    assert mounted(load, load["entrypoint"][-1]).is_file()
    targets = mounted(services["prometheus"], "/etc/prometheus/targets.yml").read_text()
    assert yaml.safe_load(targets) == [
        {"targets": ["convserve:" + ports["CONVSERVE_METRICS_LISTEN"]]}
    ]


def test_grafana_finds_the_dashboard_and_its_data(services):
    grafana = services["grafana"]

    def provisioned(kind, key):
        (file,) = mounted(grafana, f"/etc/grafana/provisioning/{kind}").glob("*.yaml")
        (entry,) = yaml.safe_load(file.read_text())[key]
        return entry

    (file,) = mounted(grafana, provisioned("dashboards", "providers")["options"]["path"]).iterdir()
    assert (
        mounted(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
        == file
    )
    source = provisioned("datasources", "datasources")
    assert source["url"] == "http://prometheus:9090"
    panels = [panel for panel in json.loads(file.read_text())["panels"] if panel["type"] != "row"]
    assert {panel["datasource"]["uid"] for panel in panels} == {source["uid"]}
    scraping = mounted(services["prometheus"], "/etc/prometheus/prometheus.yml").read_text()
    assert (
        source["jsonData"]["timeInterval"] == yaml.safe_load(scraping)["global"]["scrape_interval"]
    )


@pytest.mark.parametrize("password", [None, "", "a b'; exit 3"])
def test_grafana_has_an_admin_only_if_given_a_password(password):
    given = {} if password is None else {"GRAFANA_ADMIN_PASSWORD": password}
    grafana = configuration(**given)["grafana"]
    # Prints the settings that Grafana would start with.
    command = [word.replace("$$", "$").replace("/run.sh", "env") for word in grafana["entrypoint"]]
    output = subprocess.check_output(command, env=grafana["environment"], text=True)
    settings = dict(line.split("=", 1) for line in output.splitlines())
    assert settings["GF_AUTH_ANONYMOUS_ENABLED"] == "true"
    assert settings["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"
    assert settings["GF_SECURITY_ADMIN_PASSWORD"] == (password or "")
    assert settings.get("GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION") == (
        None if password else "true"
    )


def test_images_are_pinned(services):
    (base,) = {steps[0][1] for steps in STAGES.values()} - set(STAGES)
    assert re.fullmatch(r"debian:\w+-\d{8}-slim@sha256:[0-9a-f]{64}", base)
    for name in ["prometheus", "grafana"]:
        assert re.search(r":v?\d+\.\d+\.\d+$", services[name]["image"])


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_an_image_runs_as_a_numbered_user(target):
    """Kubernetes cannot tell whether a named user is root."""
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", dict(STAGES[target])["USER"])


@pytest.mark.parametrize("more", [[], ["-DCONVSERVE_SERVICE=OFF"]])
def test_the_build_context_holds_what_cmake_needs(tmp_path, more):
    REPLAY["copy_context"](tmp_path / "context")
    command = ["cmake", "--preset", "release", "-DCONVSERVE_TESTS=OFF", "-DCONVSERVE_CUDA=OFF"]
    subprocess.run(
        command + more, cwd=tmp_path / "context", env={"PATH": os.environ["PATH"]}, check=True
    )
