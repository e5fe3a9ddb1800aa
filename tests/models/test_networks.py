"""Networks as exporters write them, against ONNX Runtime, and which of them are batched."""

from typing import NamedTuple

import numpy as np
import pytest


class Case(NamedTuple):
    text: str
    opset: int = 18
    batched: bool = True


RESIDUAL = """(float[N,3,H,W] x, float[8,3,3,3] W0, float[8] S, float[8] B, float[8] M, float[8] V,
    float[8,8,3,3] W1, float[8] B1, float[5,8] W2, float[5] B2) =>
    (float[N,5] y, float[N,8,h,w] f) {
    a = Conv<pads=[1,0,1,2], strides=[2,1]>(x, W0)
    b = BatchNormalization<epsilon=0.01>(a, S, B, M, V)
    c = Relu(b)
    d = MaxPool<kernel_shape=[3,2], strides=[2,2], pads=[1,0,1,0], ceil_mode=1>(c)
    e = Conv<auto_pad="SAME_UPPER">(d, W1, B1)
    s = Add(e, d)
    f = Relu(s)
    g = GlobalAveragePool(f)
    h = Flatten(g)
    i, mask = Dropout(h)
    y = Gemm<transB=1>(i, W2, B2) }"""

GELU = """(float[N,4,5] x) => (float[N,4,5] y)
    <float root={1.4142135}, float one={1}, float half={0.5}, float inverse={0.70710678}> """

CASES = {
    "residual_11": Case(RESIDUAL, 11),
    "residual_22": Case(RESIDUAL, 22),
    "residual_float16": Case(RESIDUAL.replace("float[", "float16["), 22),
    "squeeze_and_excite": Case("""(float[N,8,H,W] x, float[8,1,3,5] W0, float[2,8] W1,
        float[2,8] W2) => (float[N,8,H,W] y) <float low={0}, float high={6}, int64[2] hw={-1,-2},
        int64[2] last={2,3}> {
        a = Conv<group=8, pads=[2,2,2,2], dilations=[2,1]>(x, W0)
        b = Clip(a, low, high)
        c = ReduceMean<keepdims=0>(b, hw)
        t = Transpose(W1)
        d = MatMul(c, t)
        e = Sigmoid(d)
        f = Mul(d, e)
        g = Gemm<alpha=0.5>(f, W2)
        h = HardSigmoid<alpha=0.16666667>(g)
        i = Unsqueeze(h, last)
        s = Shape(b)
        j = Expand(i, s)
        y = Mul(b, j) }"""),
    "dense_block": Case("""(float[N,4,H,W] x, float[3,4,3,3] W0, float[7] S, float[7] B, float[7] M,
        float[7] V, float[7,1,1] P) => (float[N,7,h,w] y) <int64[8] pads={0,0,1,2,0,0,0,1}> {
        alone = Concat<axis=1>(x)
        w = Identity(W0)
        a = Conv<auto_pad="SAME_LOWER">(alone, w)
        b = Concat<axis=1>(x, a)
        c = BatchNormalization(b, S, B, M, V)
        d = PRelu(c, P)
        e = Pad<mode="reflect">(d, pads)
        y = AveragePool<kernel_shape=[2,3], strides=[2,2]>(e) }"""),
    "u_net": Case(
        """(float[N,2,H,W] x, float[4,2,3,3] W0, float[4,3,3,2] W1, float[6] B1) =>
        (float[N,8,H,W] y) <int64[1] zero={0}, int64[1] two={2}, int64[1] four={4},
        float[0] none={}, float[4] twice={1,1,2,2}> {
        a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, W0)
        b = ConvTranspose<group=2, strides=[2,3], pads=[1,0,0,1], output_padding=[1,2]>(a, W1, B1)
        c = Resize<mode="nearest", coordinate_transformation_mode="asymmetric",
                   nearest_mode="floor">(b, none, twice)
        own = Shape(c)
        skip = Shape(x)
        front = Slice(own, zero, two)
        back = Slice(skip, two, four)
        sizes = Concat<axis=0>(front, back)
        d = Resize<mode="linear", coordinate_transformation_mode="pytorch_half_pixel">(
            c, none, none, sizes)
        y = Concat<axis=1>(x, d) }""",
        11,
    ),
    "view_by_size": Case(
        """(float[N,3,4,2] x, float[24,5] W) => (float[N,5] y) {
        s = Shape(x)
        zero = Constant<value=int64{0}>()
        n = Gather<axis=0>(s, zero)
        list = Unsqueeze<axes=[0]>(n)
        rest = Constant<value=int64[1]{-1}>()
        shape = Concat<axis=0>(list, rest)
        flat = Reshape(x, shape)
        z = MatMul(flat, W)
        y = Softmax(z) }""",
        11,
    ),
    "size_arithmetic": Case("""(float[N,2,H,W] x) => (float[N,2,h,w] y) <float scale={1.5},
        int64[2] odd={1,-1}, int64[2] three={3,-3}> {
        hw = Shape<start=2>(x)
        real = Cast<to=1>(hw)
        scaled = Mul(real, scale)
        floored = Floor(scaled)
        whole = Cast<to=7>(floored)
        rest = Mod(whole, three)
        part = Div(odd, three)
        more = Add(whole, part)
        sizes = Sub(more, rest)
        y = Resize<mode="linear", axes=[2,3]>(x, "", "", sizes) }"""),
    "pad_as_traced": Case(
        """(float[N,2,5,4] x) => (float[N,2,12,7] y) <int64[4] given={1,2,3,4}, int64[1] four={4},
        int64[2] pairs={-1,2}, int64[1] back={-1}, int64[1] end={-9223372036854775807},
        int64[1] zero={0}> {
        zeros = ConstantOfShape<value=int64[1]{0}>(four)
        all = Concat<axis=0>(given, zeros)
        table = Reshape(all, pairs)
        reversed = Slice(table, back, end, zero, back)
        sides = Transpose<perm=[1,0]>(reversed)
        pads = Reshape(sides, back)
        y = Pad(x, pads) }""",
        11,
    ),
    "picture_from_keras": Case("""(uint8[N,H,W,3] x, float[3] M, float[3] V, float[4,3,2,2] W0) =>
        (float[N,h,w,4] y) {
        a = Cast<to=1>(x)
        b = Sub(a, M)
        c = Div(b, V)
        d = Transpose<perm=[0,3,1,2]>(c)
        e = Conv(d, W0)
        y = Transpose<perm=[0,2,3,1]>(e) }"""),
    "softmax_over_the_rest": Case("(float[N,3,4] x) => (float[N,3,4] y) { y = Softmax(x) }", 11),
    "gelu_as_traced": Case(
        GELU + "{ a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half) }"
    ),
    "gelu_from_dynamo": Case(
        GELU + "{ a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(half, c) y = Mul(x, d) }"
    ),
    "gelu_from_keras": Case(
        GELU + "{ h = Mul(half, x) a = Mul(x, inverse) b = Erf(a) c = Add(one, b) y = Mul(h, c) }"
    ),
    "nearly_gelu": Case(
        GELU + "{ a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, inverse) }"
    ),
    "opset_7": Case(
        """(float[N,2,H,W] x) => (float[N,2,h,w] y) {
        a = Pad<pads=[0,0,1,2,0,0,0,1], value=0.5>(x)
        b = Upsample<scales=[1.0,1.0,2.0,1.5], mode="linear">(a)
        c = Slice<starts=[1], ends=[-1], axes=[2]>(b)
        y = Clip<min=-0.5, max=1.0>(c) }""",
        7,
    ),
    "unused_input": Case("(float[N,3] x, float[N,2] z) => (float[N,3] y) { y = Tanh(x) }"),
    "input_as_output": Case("(float[N,3] x) => (float[N,3] x, float[N,3] y) { y = Identity(x) }"),
    "out_of_order": Case("(float[N,3] x) => (float[N,3] y) { y = Relu(a) a = Neg(x) }"),
    "softmax_over_samples": Case(
        "(float[N,3] x) => (float[N,3] y) { y = Softmax<axis=0>(x) }", batched=False
    ),
    "mean_over_samples": Case(
        "(float[N,3] x) => (float[1,3] y) { y = ReduceMean<axes=[0]>(x) }", 13, batched=False
    ),
    "all_in_one_row": Case(
        "(float[N,3] x) => (float[1,M] y) <int64[2] s={1,-1}> { y = Reshape(x, s) }", batched=False
    ),
    "first_two_samples": Case(
        """(float[N,3] x) => (float[M,3] y) <int64[1] zero={0}, int64[1] two={2}> {
        a = Slice(x, zero, two) y = Relu(a) }""",
        batched=False,
    ),
    "last_two_samples": Case(
        """(float[N,3] x) => (float[M,3] y) <int64[1] start={-2}, int64[1] end={9999999999}> {
        a = Slice(x, start, end) y = Relu(a) }""",
        batched=False,
    ),
    # The graphs for batches of 1 and 2 are the same.
    "plus_a_third_of_the_batch": Case(
        """(float[N,3] x) => (float[N,3] y) <int64 three={3}> {
        n = Shape<end=1>(x) third = Div(n, three) real = Cast<to=1>(third) y = Add(x, real) }""",
        batched=False,
    ),
    "plus_its_place": Case(
        """(float[N,1] x) => (float[N,1] y) <int64 zero={0}, int64 one={1}, int64[1] last={1}> {
        s = Shape(x) n = Gather(s, zero) places = Range(zero, n, one) real = Cast<to=1>(places)
        column = Unsqueeze(real, last) y = Add(x, column) }""",
        batched=False,
    ),
    "mask_read_by_its_place": Case(
        """(float[N,3] x) => (float[N,3] y) <int64 zero={0}, int64 one={1}> {
        s = Shape(x) n = Gather(s, zero) places = Range(zero, n, one)
        mask = ConstantOfShape<value=float[1]{2}>(s) rows = Gather(mask, places)
        y = Mul(x, rows) }"""
    ),
    "as_strided": Case(
        """(float[N,3] x) => (float[N,3] y) <int64 zero={0}, int64 one={1}, int64 three={3},
        int64[1] last={-1}, int64[3] columns={0,1,2}> {
        s = Shape(x) n = Gather(s, zero) places = Range(zero, n, one) starts = Mul(places, three)
        rows = Unsqueeze(starts, last) all = Add(rows, columns) flat = Reshape(x, last)
        y = Gather(flat, all) }"""
    ),
    "one_input_for_all_samples": Case(
        "(float[N,3] x, float[1,3] z) => (float[N,3] y) { y = Add(x, z) }", batched=False
    ),
}


@pytest.fixture(scope="module")
def models(kit):
    return {name: kit.model(case.text, case.opset) for name, case in CASES.items()}


@pytest.fixture(scope="module")
def client(serve, models):
    return serve(models)


@pytest.mark.parametrize("name", CASES)
def test_it_matches_onnx_runtime_at_any_size(kit, client, models, name):
    for seed, (n, h, w) in enumerate([(1, 9, 12), (5, 9, 12), (2, 16, 7), (3, 9, 12)]):
        inputs = kit.inputs(models[name], seed, N=n, H=h, W=w)
        kit.assert_close(client.run(name, inputs), kit.run(models[name], inputs))


def test_only_independent_samples_are_batched(client):
    assert {model.name: model.batched for model in client.models()} == {
        name: case.batched for name, case in CASES.items()
    }


def test_an_empty_batch_gives_empty_outputs(client):
    outputs = client.run("residual_22", {"x": np.zeros((0, 3, 9, 12), np.float32)})
    assert {name: y.shape for name, y in outputs.items()} == {"y": (0, 5), "f": (0, 8, 3, 6)}


@pytest.mark.parametrize("name", ["residual_22", "residual_float16"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
def test_a_picture_may_come_in_another_dtype_and_format(kit, client, models, name, dtype):
    pixels = np.random.default_rng(0).integers(0, 16, (2, 9, 12, 3)).astype(dtype)
    picture = pixels.transpose(0, 3, 1, 2)
    own = np.ascontiguousarray(picture, np.float16 if "16" in name else np.float32)
    for sent in [picture, np.ascontiguousarray(picture)]:
        kit.assert_close(client.run(name, {"x": sent}), kit.run(models[name], {"x": own}))
