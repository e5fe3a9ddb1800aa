"""Small ONNX models, written in ONNX's text syntax, and servers that hold them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import convserve


class Onnx:
    @staticmethod
    def model(text, opset=18):
        """`text` is "(inputs) => (outputs) {nodes}". An input whose name starts with a capital
        becomes a random initializer, which is positive if it starts with V."""
        header = (
            f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "other": 1]> graph '
        )
        model = onnx.parser.parse_model(header + text)
        random = np.random.default_rng(0)
        for weight in [one for one in model.graph.input if one.name[0].isupper()]:
            declared = weight.type.tensor_type
            shape = [axis.dim_value for axis in declared.shape.dim]
            values = random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
            values = np.abs(values) + 0.5 if weight.name[0] == "V" else values
            values = np.asarray(values, helper.tensor_dtype_to_np_dtype(declared.elem_type))
            model.graph.initializer.append(numpy_helper.from_array(values, weight.name))
            model.graph.input.remove(weight)
        return model

    @staticmethod
    def inputs(model, seed=0, **sizes):
        """Random inputs. `sizes` are those of the open axes, by name."""
        random = np.random.default_rng(seed)
        inputs = {}
        for one in model.graph.input:
            declared = one.type.tensor_type
            shape = [axis.dim_value or sizes[axis.dim_param] for axis in declared.shape.dim]
            dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type)
            values = (
                random.integers(0, 256, shape) if dtype == np.uint8 else random.normal(size=shape)
            )
            inputs[one.name] = np.asarray(values, dtype)
        return inputs

    @staticmethod
    def run(model, inputs, optimized=False):
        """What ONNX Runtime gives."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.add_session_config_entry("session.x64quantprecision", "1")  # or int8 may saturate
        if not optimized:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        names = [output.name for output in model.graph.output]
        return dict(zip(names, session.run(names, inputs), strict=True))

    @staticmethod
    def assert_close(actual, expected):
        assert actual.keys() == expected.keys()
        for name, wanted in expected.items():
            if wanted.dtype.kind != "f":
                np.testing.assert_array_equal(actual[name], wanted, strict=True)
                continue
            error = (4e-3 if wanted.dtype == np.float16 else 1e-5) * np.abs(wanted).max(initial=0)
            np.testing.assert_allclose(actual[name], wanted, rtol=0, atol=error, strict=True)


@pytest.fixture(scope="session")
def kit():
    return Onnx


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def device(request, binaries):
    """For `serve`. The CUDA back end runs on its stand-ins."""
    if request.param == "cuda" and not (binaries / "stand-in").exists():
        pytest.skip("this build has no CUDA")
    return request.param


@pytest.fixture(scope="module")
def serve(start_module_server, tmp_path_factory, binaries):
    """serve(models, *flags, folder=None, device="cpu") saves {name: model or bytes} and returns a
    Client, whose `server` is the Server."""
    clients = []

    def start(models, *flags, folder=None, device="cpu"):
        folder = folder or tmp_path_factory.mktemp("models")
        for name, model in models.items():
            path = folder / f"{name}.onnx"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        if device == "cuda":
            flags = "--device", "cuda", "--gpu-tuning", 0, "--max-batch", 2, *flags
        where = binaries / "stand-in" if device == "cuda" else binaries
        server = start_module_server("--models", folder, *flags, folder=where)
        clients.append(convserve.Client(server.address))
        clients[-1].server = server
        return clients[-1]

    yield start
    for client in clients:
        client.close()
        assert client.server.stop() == 0, client.server.log()
        assert "stand-in: " not in client.server.log()
