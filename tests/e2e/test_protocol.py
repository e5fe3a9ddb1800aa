"""What a caller with no convserve client sees: numbers, reflection and health."""

import hashlib

import grpc
import pytest
from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from convserve.v1 import convserve_pb2 as pb


@pytest.mark.parametrize(
    ("dtype", "given", "expected"),
    [
        ("DTYPE_UNSPECIFIED", [0.1, -2], [0.10000000149011612, -2]),
        ("DTYPE_FLOAT16", [2049, 1e6], [2048, float("inf")]),
        ("DTYPE_BFLOAT16", [257, 259], [256, 260]),
        ("DTYPE_INT8", [-128, 127], [-128, 127]),
        ("DTYPE_UINT8", [0, 255], [0, 255]),
        ("DTYPE_INT32", [-(2**31), 2**31 - 1], [-(2**31), 2**31 - 1]),
    ],
)
def test_numbers_come_back_as_numbers(plain, dtype, given, expected):
    output = plain.call("Clone", {"input": {"dtype": dtype, "shape": [2], "values": given}}).output
    dtype = dtype.replace("UNSPECIFIED", "FLOAT32")
    assert output == pb.Tensor(dtype=dtype, shape=[2], values=expected, memory_format=1)


def test_a_stored_tensor_has_the_id_that_the_contract_spells_out(plain):
    weight = {"shape": [1, 1, 1, 2], "values": [1, 10]}
    name = plain.call("PutTensor", {"tensor": weight}).id
    spelled = b"float32;1,1,1,2;contiguous;" + bytes.fromhex("0000803f00002041")
    assert name == hashlib.sha256(spelled).hexdigest()

    image = {"shape": [1, 1, 3], "values": [1, 2, 3]}
    reply = plain.call("Conv2d", {"input": image, "weight": {"id": name}})
    assert (reply.output.shape, reply.output.values) == ([1, 1, 2], [21, 32])
    assert (reply.stats.batch_size, reply.stats.device) == (
        1,
        plain.call("GetServerInfo", {}).device,
    )
    assert reply.stats.compute_seconds > 0


def test_an_empty_batch_has_an_empty_answer(plain):
    request = {"input": {"shape": [0, 2, 3, 3]}, "attributes": {"kernel_size": [2]}}
    reply = plain.call("Unfold", request)
    assert (reply.output.shape, reply.stats.batch_size) == ([0, 8, 4], 0)


def test_reflection_is_enough_to_list_describe_and_call(plain):
    database = ProtoReflectionDescriptorDatabase(plain.channel)
    assert {"convserve.v1.ConvService", "grpc.health.v1.Health"} <= set(database.get_services())
    pool = descriptor_pool.DescriptorPool(database)

    def call(service, name, fields):
        method = pool.FindServiceByName(service).methods_by_name[name]
        request = json_format.ParseDict(
            fields, message_factory.GetMessageClass(method.input_type)()
        )
        reply = plain.channel.unary_unary(f"/{service}/{name}")(request.SerializeToString())
        kind = message_factory.GetMessageClass(method.output_type)
        return json_format.MessageToDict(kind.FromString(reply))

    assert call("grpc.health.v1.Health", "Check", {}) == {"status": "SERVING"}
    relu = {
        "input": {"shape": [2], "values": [-1, 2]},
        "attributes": {"activation": {"name": "relu"}},
    }
    assert call("convserve.v1.ConvService", "Activation", relu)["output"]["values"] == [0, 2]


def test_every_method_of_the_contract_is_served(plain):
    for method in pb.DESCRIPTOR.services_by_name["ConvService"].methods:
        error = plain.start(method.name, b"").exception()
        assert error is None or error.code() == grpc.StatusCode.INVALID_ARGUMENT, method.name


def test_health_knows_the_server_and_its_service_alone(plain):
    assert plain.health_status() == plain.health_status("convserve.v1.ConvService") == "SERVING"
    with pytest.raises(grpc.RpcError) as caught:
        plain.health_status("other")
    assert caught.value.code() == grpc.StatusCode.NOT_FOUND
    watch = plain.health.Watch(health_pb2.HealthCheckRequest(service="other"))
    assert next(watch).status == health_pb2.HealthCheckResponse.SERVICE_UNKNOWN
    watch.cancel()


def test_reflection_and_health_need_no_token(start_plain, tmp_path):
    (tmp_path / "token").write_text("secret\n")
    plain = start_plain("--token-file", tmp_path / "token")
    assert plain.failure("GetServerInfo", {}).code() == grpc.StatusCode.UNAUTHENTICATED
    assert plain.health_status() == "SERVING"
    assert (
        "grpc.health.v1.Health" in ProtoReflectionDescriptorDatabase(plain.channel).get_services()
    )


def test_what_we_lack_is_named_logged_and_counted(start_plain):
    plain = start_plain()
    error = (
        plain.channel.unary_unary("/inference.GRPCInferenceService/Other").future(b"").exception()
    )
    assert error.code() == grpc.StatusCode.UNIMPLEMENTED
    assert 'no method "/inference.GRPCInferenceService/Other"' in error.details()
    assert plain.metric("convserve_requests_total", op="unknown", code="UNIMPLEMENTED") == 1

    request = plain.relu_request(pb.Tensor(shape=[4096], data=bytes(16384))).SerializeToString()
    method = plain.channel.unary_unary("/convserve.v1.ConvService/Activation")
    error = method.future(request, compression=grpc.Compression.Gzip).exception()
    assert error.code() == grpc.StatusCode.UNIMPLEMENTED
    assert "compress" in error.details().lower()
    plain.server.wait_for_log('code="UNIMPLEMENTED" error="this server takes no compressed')


def test_a_priority_is_one_of_three(plain):
    request = plain.relu_request(pb.Tensor(values=[3]))
    for name in "high", "Normal", "low":
        assert plain.call("Activation", request, [("convserve-priority", name)]).output.values == [
            3
        ]
    error = plain.failure("Activation", request, [("convserve-priority", "urgent")])
    assert error.details().endswith('is "urgent"; expected high, normal or low')


def test_health_has_limits_of_its_own(start_plain):
    plain = start_plain()
    with pytest.raises(grpc.RpcError, match="this method's limit is 4 KiB"):
        plain.health_status("x" * 5000)
    watches = [plain.health.Watch(health_pb2.HealthCheckRequest()) for _ in range(1024)]
    assert {next(watch).status for watch in watches} == {health_pb2.HealthCheckResponse.SERVING}
    with pytest.raises(grpc.RpcError, match="1024 streams"):
        next(plain.health.Watch(health_pb2.HealthCheckRequest()))
    assert plain.health_status() == "SERVING"
