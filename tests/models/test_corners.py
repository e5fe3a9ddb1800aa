"""Small models with known answers, where a plausible way to compute them goes wrong."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import onnx
import pytest

import convserve

ROW = np.arange(6, dtype="f").reshape(1, 1, 1, 6)
LARGE = 2**62 + 1
NEAR_ONE = np.full((2, 8, 8, 8), 1 + 2**-10, np.float16)
DIAGONAL = ",".join(map(str, (np.eye(8) * (2**-10 - 1)).ravel()))

# The graph, its inputs, and its answer.
KNOWN = {
    "a_third": (
        """(float[1,1,1,6] x) => (float[1,1,1,2] y) <float[4] s={1,1,1,0.33333334}> {
        y = Resize<coordinate_transformation_mode="asymmetric",
        nearest_mode="floor">(x, "", s) }""",
        {"x": ROW},
        [0, 3],
    ),
    "gemm_rounds_once": (
        """(float16[1,2] x, float16[2,1] z) => (float16[1,1] y) { y = Gemm<alpha=0.01>(x, z) }""",
        {"x": np.full((1, 2), 300), "z": np.full((2, 1), 300)},
        [1800],
    ),
    "transposed_taps_round_once": (
        """(float16[1,1,1,2] x) => (float16[1,1,1,1] y) <float[1,1,1,2] w={300,-299}> {
        h = Cast<to=10>(w) y = ConvTranspose<pads=[0,1,0,1]>(x, h) }""",
        {"x": np.full((1, 1, 1, 2), 300)},
        [300],
    ),
    "residual_rounds_once": (
        f"""(float16[2,8,8,8] x) => (float16[2,8,8,8] y) <float[8,8,1,1] w={{{DIAGONAL}}}> {{
        h = Cast<to=10>(w) a = Conv(x, h) y = Add(a, x) }}""",
        {"x": NEAR_ONE},
        [2**-10 + 2**-20] * NEAR_ONE.size,
    ),
    "divided_by_the_batch": (
        """(float[N,2] x) => (float[N,2] y) { n = Shape<end=1>(x) f = Cast<to=1>(n)
        y = Div(x, f) }""",
        {"x": [[1, 2], [3, 4]]},
        [0.5, 1, 1.5, 2],
    ),
    "two_names_for_axis_0": (
        "(float[N,3] x, float[M,3] z) => (float[N,3] y) { y = Mul(x, z) }",
        {"x": [[1, 2, 3], [4, 5, 6]], "z": [[1, 0, -1]]},
        [1, 0, -3, 4, 0, -6],
    ),
    "open_and_channels_last": (
        """(float[N,H,W,C] x) => (float[N,C,h,w] y) { a = Transpose<perm=[0,3,1,2]>(x)
        b = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)
        y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b) }""",
        {"x": np.arange(32).reshape(1, 4, 8, 1)},
        [27, 31],
    ),
    "one_unusual_size": (
        """(float[N,1,H,W] x) => (float[N,1] y) <float[6,1] w={1,1,1,1,1,2}> {
        a = Flatten(x) y = MatMul(a, w) }""",
        {"x": np.arange(12).reshape(2, 1, 2, 3)},
        [20, 62],
    ),
    "unused_unknown_op": (
        "(float[2] x) => (float[2] y) { unused = other.Mystery(x) y = Neg(x) }",
        {"x": [1, 2]},
        [-1, -2],
    ),
    "empty_constant": (
        "(float[2] x) => (float[2] y) <float[0] none={}> { y = Concat<axis=0>(none, x) }",
        {"x": [1, 2]},
        [1, 2],
    ),
    "empty_auto_pad": (
        """(float[1,1,1,6] x) => (float[1,1,1,2] y) {
        y = MaxPool<kernel_shape=[1,2], strides=[1,3], auto_pad="">(x) }""",
        {"x": ROW},
        [1, 4],
    ),
    "same_padding_is_never_negative": (
        """(float[1,1,1,6] x) => (float[1,1,1,2] y) {
        y = MaxPool<kernel_shape=[1,1], strides=[1,3], auto_pad="SAME_UPPER">(x) }""",
        {"x": ROW},
        [0, 3],
    ),
    "int64_is_exact": (
        f"""(int64[N,2] x) => (int64[N,2] y) <int64 large={{{LARGE}}}, int64 one={{1}}> {{
        folded = Add(large, one) a = Sub(folded, x) y = Max(a, x) }}""",
        {"x": [[1, LARGE]]},
        [LARGE, LARGE],
    ),
    "division_that_would_trap": (
        "(int64[3] x, int64[3] z) => (int64[3] y) { a = Div(x, z) b = Mod(x, z) y = Add(a, b) }",
        {"x": [5, -(2**63), -7], "z": [0, -1, 2]},
        [0, -(2**63), -2],
    ),
}

LOOK_UP = """(int64[N,2] x) => (float[N,2] y) <float[3] table={10,20,30}> {
    [find] y = Gather(table, x) }"""
ORDERS = [(0, *order) for rank in (3, 4, 5) for order in itertools.permutations(range(1, rank))]


def transposing(order):
    shape = ["N", 2, 3, 4, 5][: len(order)]
    before, after = (",".join(str(shape[axis]) for axis in axes) for axes in (sorted(order), order))
    return f"(float[{before}] x) => (float[{after}] y) {{ y = Transpose<perm={list(order)}>(x) }}"


@pytest.fixture(scope="module")
def models(kit):
    texts = {name: text for name, (text, *_) in KNOWN.items()}
    texts |= {str(order): transposing(order) for order in ORDERS}
    texts["softmax"] = "(float[1,2,2] x) => (float[1,2,2] y) { y = Softmax(x) }"
    texts["default"] = "(float[N,2] x, float[2] w) => (float[N,2] y) { y = Add(x, w) }"
    texts["flags"] = (
        "(bool[N,2] x, int32[N,2] z) => (bool[N,2] y) { a = Cast<to=9>(z) y = Xor(x, a) }"
    )
    result = {name: kit.model(text) for name, text in texts.items()}
    result["softmax"].opset_import[0].version = 11
    result["softmax"].opset_import.append(onnx.helper.make_opsetid("", 13))
    result["default"].graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2, "f"), "w"))
    return result


@pytest.fixture(scope="module")
def client(serve, models, device):
    return serve(models, device=device)


@pytest.fixture(scope="module")
def listing(client):
    return {model.name: model for model in client.models()}


@pytest.mark.parametrize("name", KNOWN)
def test_known_answer(client, models, name):
    _, given, answer = KNOWN[name]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(
        models[name].graph.input[0].type.tensor_type.elem_type
    )
    y = client.run(name, {key: np.asarray(x, dtype) for key, x in given.items()})["y"]
    assert y.ravel().tolist() == answer


def test_the_reason_for_no_batching_names_the_node(listing):
    assert listing["divided_by_the_batch"].unbatched_reason == (
        'node 2 (Div, giving "y") computes with the number of samples'
    )


def test_every_transpose_that_keeps_axis_0_is_batched(kit, client, models, listing):
    for order in ORDERS:
        x = kit.inputs(models[str(order)], N=3)["x"]
        assert listing[str(order)].batched
        np.testing.assert_array_equal(client.run(str(order), {"x": x})["y"], x.transpose(order))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_])
@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 3, 4, 5)])
def test_an_array_may_lie_in_any_order(kit, serve, device, dtype, shape):
    name = {np.float32: "float", np.int64: "int64", np.bool_: "bool"}[dtype]
    text = f"({name}{list(shape)} x) => ({name}{list(shape)} y) {{ y = Identity(x) }}"
    client = serve({"same": kit.model(text)}, device=device)
    x = np.random.default_rng(0).integers(0, 3, shape).astype(dtype)
    for order in itertools.permutations(range(len(shape))):
        stored = x.transpose(order).copy().transpose(np.argsort(order))
        np.testing.assert_array_equal(client.run("same", {"x": stored})["y"], x, strict=True)


def test_the_highest_opset_binds(client):
    assert client.run("softmax", {"x": np.zeros((1, 2, 2), "f")})["y"].ravel().tolist() == [0.5] * 4


def test_an_input_with_a_default_may_be_sent(client):
    x = np.float32([[1, 2]])
    assert client.run("default", {"x": x, "w": np.float32([5, 7])})["y"].tolist() == [[6, 9]]
    assert client.run("default", {"x": x})["y"].tolist() == [[2, 3]]


def test_integers_are_converted_if_they_fit(client):
    flags = np.array([[True, False]])
    y = client.run("flags", {"x": flags, "z": [[1, 256]]})["y"]
    np.testing.assert_array_equal(y, [[False, True]], strict=True)
    with pytest.raises((ValueError, convserve.Error), match=r"4294967296.*int32"):
        client.run("flags", {"x": flags, "z": [[1, 2**32]]})


def test_nearest_resize_follows_onnx_runtime_at_any_scale(kit, serve):
    scales = [1 / 3, 1 / 6, 1 / 7, 0.1, 0.3, 0.6, 0.7, 2 / 3, 1.1, 1.2, 4 / 3, 5 / 3, 2.1, 3.3]
    ways = [
        "asymmetric",
        "half_pixel",
        "pytorch_half_pixel",
        "align_corners",
        "tf_half_pixel_for_nn",
    ]
    roundings = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
    models = {
        f"{scale}{way}{rounding}": kit.model(
            f"""(float[1,1,1,W] x) => (float[1,1,1,w] y) <float[4] s={{1,1,1,{scale}}},
            float[0] no={{}}> {{
            y = Resize<coordinate_transformation_mode="{way}",
            nearest_mode="{rounding}">(x, no, s) }}""",
            11,
        )
        for scale, way, rounding in itertools.product(scales, ways, roundings)
    }
    client = serve(models)
    for (name, model), width in itertools.product(models.items(), [10, 21, 60]):
        inputs = {"x": np.arange(width, dtype="f").reshape(1, 1, 1, -1)}
        assert client.run(name, inputs)["y"].tolist() == kit.run(model, inputs)["y"].tolist(), name


@pytest.mark.parametrize("wrong", [3, -4, 2**40, -(2**63)])
def test_an_index_out_of_range_fails_its_own_call_alone(kit, serve, device, wrong):
    flags = "--max-batch", 2, "--max-batch-delay", "1h"
    client = serve({"look_up": kit.model(LOOK_UP)}, *flags, device=device)
    stats = []
    with ThreadPoolExecutor(2) as threads:
        bad = threads.submit(client.run, "look_up", {"x": np.array([[0, wrong]])})
        good = client.run("look_up", {"x": np.array([[-3, 2]])}, on_stats=stats.append)
    assert (good["y"].tolist(), stats[0].batch_size) == ([[10, 30]], 2)
    assert bad.exception().code == grpc.StatusCode.INVALID_ARGUMENT
    assert 'node "find" (Gather) was given an index outside 3 items' in str(bad.exception())
