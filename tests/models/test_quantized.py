"""What ONNX Runtime's quantizer writes, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

# A mean of an even count is often halfway between two levels, where the order of rounding decides.
NETWORKS = {
    "residual": """(float[N,3,14,14] x, float[8,3,3,3] W0, float[8] B0, float[8,1,3,3] W1,
        float[8,8,1,1] W2, float[8] B2, float[5,16] W3, float[5] B3) => (float[N,5] y) {
        a = Conv<pads=[1,1,1,1]>(x, W0, B0) b = Relu(a)
        c = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(b)
        d = Conv<pads=[1,1,1,1], group=8>(c, W1) e = Sigmoid(d) f = Mul(d, e)
        g = Conv(f, W2, B2) h = Add(g, c) i = LeakyRelu(h) j = Concat<axis=1>(i, c)
        k = AveragePool<kernel_shape=[3,3], strides=[2,2]>(j) l = GlobalAveragePool(k)
        m = Flatten(l) y = Gemm<transB=1>(m, W3, B3) }""",
    "attention": """(float[N,6,8] x, float[8,8] W0, float[8,8] W1, float[8] B) => (float[N,6,8] y) {
        q = MatMul(x, W0) k = Transpose<perm=[0,2,1]>(x) a = MatMul(q, k) b = Softmax(a)
        c = MatMul(b, x) d = MatMul(c, W1) y = Add(d, B) }""",
}
WAYS = list(itertools.product(NETWORKS, ["QDQ", "QOperator"], ["QInt8", "QUInt8"], [False, True]))


class Calibration:
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


def name_of(way):
    return "_".join(map(str, way))


@pytest.fixture(scope="module")
def models(kit, tmp_path_factory):
    path = tmp_path_factory.mktemp("quantized") / "model.onnx"
    result = {}
    for way in WAYS:
        network, form, dtype, per_channel = way
        model = kit.model(NETWORKS[network])
        del model.opset_import[1:]
        quantization.quantize_static(
            model,
            path,
            Calibration(kit.inputs(model, N=16)),
            quantization.QuantFormat[form],
            per_channel=per_channel,
            activation_type=quantization.QuantType[dtype],
        )
        result[name_of(way)] = onnx.load(path)
    return result


@pytest.fixture(scope="module")
def client(serve, models, device):
    return serve(models, device=device)


@pytest.mark.parametrize("name", [name_of(way) for way in WAYS])
def test_few_outputs_are_a_level_away(kit, client, models, name):
    model = models[name]
    scale = next(one for one in model.graph.initializer if one.name == "y_scale")
    inputs = kit.inputs(model, seed=1, N=200)
    # Only the optimizer keeps ONNX Runtime's uint8 kernels from saturating.
    expected = kit.run(model, inputs, optimized="QOperator_QUInt8" in name)
    difference = client.run(name, inputs)["y"] - expected["y"]
    levels = np.abs(np.rint(difference / onnx.numpy_helper.to_array(scale)))
    assert levels.max() <= 1
    assert levels.mean() < 0.01
    assert all(model.batched for model in client.models())


# 1,041 products of 255 and 127 make an odd sum past 2^24. The bias leaves 1 of it.
@pytest.mark.parametrize("op", ["Conv", "Gemm<transB=1>"])
def test_sums_are_integers_where_floats_would_round(kit, serve, device, op):
    pixel = ",1,1" if op == "Conv" else ""
    text = f"""(uint8[1,1041{pixel}] x) => (int8[1,1{pixel}] y)
        <int8[1,1041{pixel}] w={{{",".join(["127"] * 1041)}}},
        int32[1] b={{{1 - 1041 * 255 * 127}}},
        float one={{1}}, int8 zero={{0}}> {{
        a = DequantizeLinear(x, one) c = DequantizeLinear(w, one) d = DequantizeLinear(b, one)
        e = {op}(a, c, d) y = QuantizeLinear(e, one, zero) }}"""
    model = kit.model(text)
    x = np.full_like(kit.inputs(model)["x"], 255)
    assert serve({"sum": model}, device=device).run("sum", {"x": x})["y"].item() == 1
