"""The manifests fit Kubernetes's schemas, each other and the real server."""

import copy

import grpc
import kubernetes_validate
import pytest
import yaml
from grpc_health.v1 import health_pb2, health_pb2_grpc

from .pages import ROOT

FOLDER = ROOT / "deploy/kubernetes"
FILES = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
MANIFESTS = {
    manifest["kind"]: manifest
    for file in FILES
    for manifest in yaml.safe_load_all((FOLDER / file).read_text())
}
POD = MANIFESTS["Deployment"]["spec"]["template"]
(CONTAINER,) = POD["spec"]["containers"]
PORTS = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}
FLAGS = dict(argument.split("=") for argument in CONTAINER["args"])


# gRPC probes became stable in 1.27.
@pytest.mark.parametrize("version", ["1.27", "1.37"])
@pytest.mark.parametrize("kind", MANIFESTS)
def test_schema(kind, version):
    assert kubernetes_validate.validate(MANIFESTS[kind], version, strict=True) == version


def test_the_schema_catches_a_misspelt_field():
    deployment = copy.deepcopy(MANIFESTS["Deployment"])
    deployment["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]["gprc"] = {}
    with pytest.raises(kubernetes_validate.ValidationError, match="gprc"):
        kubernetes_validate.validate(deployment, "1.37", strict=True)


def test_everything_points_at_the_deployment():
    deployment, service = MANIFESTS["Deployment"], MANIFESTS["Service"]["spec"]
    labels = POD["metadata"]["labels"]
    assert deployment["spec"]["selector"]["matchLabels"] == labels
    assert MANIFESTS["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == labels
    assert (service["selector"], service["clusterIP"]) == (labels, "None")
    # A headless service maps no ports.
    assert {port["targetPort"]: port["port"] for port in service["ports"]} == PORTS
    assert MANIFESTS["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"] == {
        "apiVersion": deployment["apiVersion"],
        "kind": "Deployment",
        "name": deployment["metadata"]["name"],
    }


def test_the_pod_has_a_gpu_the_images_ports_and_time_to_drain():
    assert CONTAINER["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert f"\nEXPOSE {' '.join(map(str, PORTS.values()))}\n" in (ROOT / "Dockerfile").read_text()
    assert f"--http-listen=0.0.0.0:{PORTS['http']}" in CONTAINER["args"]
    _, pause = CONTAINER["lifecycle"]["preStop"]["exec"]["command"]
    drain = FLAGS["--drain-timeout"].removesuffix("s")
    assert POD["spec"]["terminationGracePeriodSeconds"] > int(pause) + int(drain)


def test_the_pod_mounts_its_models():
    (volume,) = POD["spec"]["volumes"]
    claim = MANIFESTS["PersistentVolumeClaim"]["metadata"]["name"]
    assert volume["persistentVolumeClaim"]["claimName"] == claim
    (mount,) = CONTAINER["volumeMounts"]
    assert (mount["name"], mount["mountPath"]) == (volume["name"], FLAGS["--models"])


@pytest.mark.parametrize("broken", [False, True])
def test_the_server_takes_the_pods_flags_and_answers_its_probes(start_server, tmp_path, broken):
    if broken:
        (tmp_path / "m.onnx").touch()
    (threads,) = CONTAINER["env"]
    assert threads["valueFrom"]["resourceFieldRef"]["resource"] == "requests.cpu"
    flags = [*CONTAINER["args"], "--device=cpu", "--models", tmp_path]
    server = start_server(*flags, env={threads["name"]: "3"})
    assert "(3 threads" in server.log()
    with grpc.insecure_channel(server.address) as channel:
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"]:
            assert CONTAINER[probe]["grpc"]["port"] == PORTS["grpc"]
            request = health_pb2.HealthCheckRequest(service=CONTAINER[probe]["grpc"].get("service"))
            reply = health_pb2_grpc.HealthStub(channel).Check(request, timeout=60)
            assert (reply.status == reply.SERVING) == (not broken or probe != "readinessProbe")
