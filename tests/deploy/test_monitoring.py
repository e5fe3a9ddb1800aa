"""A real Prometheus, on the files that compose mounts, watches two servers under the demo load."""

import json
import math
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np
import pytest
import yaml

import convserve

from ..conftest import PATIENCE_SECONDS, Server, environment
from .pages import PAGES, ROOT, blocks, free_ports

DEPLOY = ROOT / "deploy"
MODEL = "tests/fuzz/onnx/view_by_size.onnx"
DASHBOARD_FILE = DEPLOY / "grafana/dashboards/convserve.json"
DASHBOARD = json.loads(DASHBOARD_FILE.read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
RULES = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
QUERIES = [block for page in PAGES for block in blocks(page) if block.language == "promql"]


class Prometheus:
    def __init__(self, port, replicas):
        self.url = f"http://127.0.0.1:{port}"
        self.replicas = replicas

    def get(self, path, **parameters):
        try:
            with urlopen(f"{self.url}/api/v1/{path}?{urlencode(parameters)}") as response:
                return json.load(response)["data"]
        except HTTPError as error:
            error.add_note(error.read().decode())
            raise

    def query(self, query):
        """Each series's labels and value."""
        results = self.get("query", query=query)["result"]
        return [(result["metric"], float(result["value"][1])) for result in results]

    def has_seen_the_load(self):
        errors = 'rate(convserve_requests_total{code="INVALID_ARGUMENT"}[1m])'
        calls = 'rate(convserve_requests_total{code="OK"}[1m])'
        by_model = 'rate(convserve_model_requests_total{code!="OK"}[1m])'
        both = f"sum by (instance) ({calls}) > 0 and on () sum({errors}) * sum({by_model}) > 0"
        try:
            return len(self.query(both)) == len(self.replicas)
        except URLError:  # It is still starting.
            return False


def call_the_model(server):
    with convserve.Client(server.address) as client:
        (model,) = client.models()
        inputs = {one.name: np.ones(np.abs(one.shape), one.dtype) for one in model.inputs}
        for _ in range(5):
            client.run("m", inputs)
        with pytest.raises(convserve.Error):
            client.run("m", {})


@pytest.fixture(scope="module")
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module")
def prometheus(cleanup, tmp_path_factory, binaries):
    def start(command, **options):
        process = subprocess.Popen(command, **options)
        cleanup.callback(process.wait)
        cleanup.callback(process.terminate)
        return process

    models = tmp_path_factory.mktemp("models")
    for version, content in enumerate([(ROOT / MODEL).read_bytes(), b""]):
        (models / f"m/{version}").mkdir(parents=True)
        (models / f"m/{version}/model.onnx").write_bytes(content)
    servers = [Server("--device=cpu", "--models", models) for _ in range(2)]
    for server in servers:
        cleanup.callback(server.stop)
    replicas = {server.metrics_url.split("/")[2] for server in servers}

    # Only the list of targets differs from compose's.
    folder = tmp_path_factory.mktemp("prometheus")
    for name in ["prometheus.yml", "alerts.yml"]:
        (folder / name).symlink_to(DEPLOY / "prometheus" / name)
    labels = {"namespace": "test"}
    targets = [{"targets": [each], "labels": labels | {"pod": each}} for each in replicas]
    (folder / "targets.yml").write_text(yaml.safe_dump(targets))
    (port,) = free_ports(1)
    flags = ["--config.file=prometheus.yml", f"--web.listen-address=127.0.0.1:{port}"]
    processes = [start(["prometheus", *flags, "--storage.tsdb.path=data"], cwd=folder)]
    for server in servers:
        settings = {"CONVSERVE_SERVER": server.address, "PATH": f"{binaries}:{os.environ['PATH']}"}
        processes.append(start([DEPLOY / "demo-load", "1000"], env=environment(settings)))

    started = Prometheus(port, replicas)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not started.has_seen_the_load():
        call_the_model(servers[0])
        assert all(process.poll() is None for process in processes)
        assert time.monotonic() < deadline, "Prometheus saw no load"
        time.sleep(0.5)
    return started


def expand(query, replica):
    return query.replace("$__rate_interval", "5m").replace("$replica", replica)


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_every_query_of_a_panel_has_data(prometheus, panel):
    (variable,) = DASHBOARD["templating"]["list"]
    assert panel["targets"]
    for target in panel["targets"]:
        results = prometheus.query(expand(target["expr"], variable["allValue"]))
        values = [value for _, value in results]
        assert values, target["expr"]
        assert all(map(math.isfinite, values)), target["expr"]
        # A scrape seldom catches a light load waiting.
        assert any(values) or panel["title"] == "Queue depth", target["expr"]

        legend = re.findall(r"{{(\w+)}}", target["legendFormat"])
        assert len({tuple(labels[name] for name in legend) for labels, _ in results}) == len(
            results
        )
        if "instance" in legend:
            assert {labels["instance"] for labels, _ in results} == prometheus.replicas
        assert not prometheus.query(expand(target["expr"], "another"))


def test_the_replica_menu_lists_the_servers(prometheus):
    (variable,) = DASHBOARD["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert (
        set(prometheus.get(f"label/{label}/values", **{"match[]": metric})) == prometheus.replicas
    )


def test_the_dashboard_is_what_its_script_builds():
    built = subprocess.check_output([sys.executable, DEPLOY / "grafana/build_dashboard.py"])
    assert json.loads(built) == DASHBOARD


def test_promtool_passes_the_configuration_and_the_alerts():
    subprocess.run(
        ["promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml"], check=True
    )
    tests = ROOT / "tests/deploy/alerts_test.yml"
    subprocess.run(["promtool", "test", "rules", tests], check=True)
    cases = [
        case
        for test in yaml.safe_load(tests.read_text())["tests"]
        for case in test.get("alert_rule_test", [])
    ]
    names = {rule["alert"] for rule in RULES}
    assert {case["alertname"] for case in cases if case["exp_alerts"]} == names
    assert set(re.findall(r"`(Convserve\w+)`", (ROOT / "docs/deploy.md").read_text())) == names


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_an_alert_reads_series_that_exist(prometheus, rule):
    (group,) = prometheus.get("rules")["groups"]
    assert rule["alert"] in [loaded["name"] for loaded in group["rules"]]
    selectors = re.findall(r"\b(?:convserve_\w+|up)(?:{.*?})?", rule["expr"])
    assert selectors
    assert [selector for selector in selectors if not prometheus.query(selector)] == []
    if rule["labels"]["severity"] == "page":
        assert prometheus.query(rule["expr"]) == []


@pytest.mark.parametrize("block", QUERIES, ids=lambda block: block.place)
def test_a_query_in_the_docs_has_data(prometheus, block):
    assert any(math.isfinite(value) for _, value in prometheus.query(block.code))


def test_the_autoscaler_gets_its_metric(prometheus):
    values = yaml.safe_load((DEPLOY / "kubernetes/adapter-values.yaml").read_text())
    autoscaler = yaml.safe_load((DEPLOY / "kubernetes/autoscaler.yaml").read_text())
    (rule,) = values["rules"]["custom"]
    (name,) = {labels["__name__"] for labels, _ in prometheus.query(rule["seriesQuery"])}
    served = rule["name"]["as"].replace("${1}", re.match(rule["name"]["matches"], name)[1])
    assert [metric["pods"]["metric"]["name"] for metric in autoscaler["spec"]["metrics"]] == [
        served
    ]

    fields = {"Series": name, "LabelMatchers": 'namespace="test"', "GroupBy": "pod"}
    query = re.sub(r"<<\.(\w+)>>", lambda match: fields[match[1]], rule["metricsQuery"])
    busy = {labels["pod"]: value for labels, value in prometheus.query(query)}
    assert set(busy) == prometheus.replicas
    assert all(value > 0 for value in busy.values())
