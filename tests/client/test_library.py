"""Runs the C++ library's GoogleTest program, which needs servers."""

import subprocess

import grpc
import numpy as np
from PIL import Image

from convserve.v1 import convserve_pb2 as pb

from ..models.folders import COLOURS, put


def test_library(binaries, client, server, start_server, dead_address, tmp_path):
    second = start_server("--models", put(tmp_path / "models", COLOURS))
    Image.new("RGB", (5, 5), "blue").save(tmp_path / "blue.png")
    addresses = [server.address, second.address, dead_address]
    subprocess.run(
        [binaries / "client_library_test", *addresses], cwd=tmp_path, check=True, timeout=120
    )

    # The weight reached the second server only by being resent, and must have been stored there.
    request = pb.CloneRequest(input=pb.Tensor(id=client.put(np.float32([[[[2]]]])).id))
    with grpc.insecure_channel(second.address) as channel:
        reply = channel.unary_unary("/convserve.v1.ConvService/Clone")(request.SerializeToString())
    assert pb.CloneResponse.FromString(reply).output.data == np.float32(2).tobytes()
