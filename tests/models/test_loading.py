"""The folder of models: what is found, what is refused and why, and wrong calls."""

import os
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import onnx
import pytest

import convserve

LINEAR = "(float[1,300] x, float[4,300] W) => (float[1,4] y) { y = Gemm<transB=1>(x, W) }"
PAIR = "(float[2,3] x) => (float[2,3] y) "
IMAGE = "(float[1,3,8,8] x, float[4,3,3,3] W) => (float[1,4,H,W] y) "

# The graph, and what the refusal must say.
REFUSED = {
    "cycle": (PAIR + "{ a = Relu(b) b = Tanh(a) y = Add(x, b) }", "(Tanh", "a cycle"),
    "dangling": (PAIR + "{ [sum] y = Add(x, z) }", 'node "sum" (Add) reads "z"'),
    "duplicate": (PAIR + "{ y = Relu(x) [again] y = Tanh(x) }", '"again" (Tanh) defines "y"'),
    "no_such_output": (PAIR + "{ a = Relu(x) }", 'output "y" is defined nowhere'),
    "mismatch": (
        "(float[2,3] x, float[4] W) => (float[2,3] y) { [sum] y = Add(x, W) }",
        'node "sum" (Add): shapes [2, 3] and [4] do not broadcast',
    ),
    "many_at_once": (
        """(float[1,3,8,8] x, uint16[3] W) => (float[1,3,8,8] y) <float[4] s={1,1,2,2}> {
        [one] a = Det(x)
        [again] z = Det(a)
        [two] b = Resize<mode="lanczos">(z, "", s)
        [three] c = other.Relu(b)
        [four] d = Relu<slope=1.0>(c)
        [five] e = Mul(x, W)
        [six] f = MaxPool<kernel_shape=[2,2,2]>(d)
        [seven] g = NonZero(f)
        [eight] h = LSTM(g)
        [nine] i = Loop(h)
        y = Add(i, e) }""",
        '"one" ("Det") and 1 more: we lack this op',
        '"two" (Resize): mode is "lanczos"',
        '"three" ("other.Relu")',
        '"four" (Relu): we lack attribute "slope"',
        '"five" (Mul): "W" is uint16',
        '"six" (MaxPool): kernel_shape has 3 numbers: we have one or two spatial axes',
        '"seven" ("NonZero"): we lack ops whose output\'s shape depends on the data',
        '"eight" ("LSTM"): we lack recurrent layers',
        '"nine" ("Loop"): we lack control flow',
    ),
    "float64_input": (
        "(double[2] x) => (float[2] y) { y = Cast<to=1>(x) }",
        'input "x": it is float64',
    ),
    "int16_output": ("(float[2] x) => (int16[2] y) { y = Cast<to=5>(x) }", "it gives int16"),
    "wrong_output": ("(float[2] x) => (float16[2] y) { y = Relu(x) }", "declared as float16"),
    "indices": (
        IMAGE + "{ [pool] a, i = MaxPool<kernel_shape=[2,2]>(x) y = Cast<to=1>(i) }",
        '"i" is output 1 of node "pool"',
    ),
    "both_paddings": (IMAGE + '{ y = Conv<auto_pad="VALID", pads=[1,1,1,1]>(x, W) }', "both"),
    "attribute_type": (IMAGE + "{ y = Conv<group=1.0>(x, W) }", "group has the wrong type"),
    "no_weight": (IMAGE + "{ y = Conv(x) }", "input 1 is missing"),
    "varying_weight": (IMAGE + "{ y = Conv(x, x) }", "the weight must be a constant"),
    "at_every_size": (
        "(float[N,3,H,W] x) => (float[N,3,H,W] y) { y = Conv(x, x) }",
        "the weight must be a constant",
    ),
    "known_index": (PAIR + "<int64 i={3}> { y = Gather<axis=1>(x, i) }", "3 is outside 3 items"),
    "huge_constant": (
        PAIR + "<int64[2] s={1000000,1000000}> { a = ConstantOfShape(s) y = Add(x, a) }",
        "(ConstantOfShape",
        "--memory-limit",
    ),
}


def chain(kit, nodes):
    lines = " ".join(f"v{i + 1} = Tanh(v{i})" for i in range(nodes))
    return kit.model(f"(float[1,2] v0) => (float[1,2] v{nodes}) {{ {lines} }}")


def in_latin_1(model):
    return model.SerializeToString().replace(b"latin", "©ø²ßü".encode("latin-1"))


def with_weights_in(kit, location):
    model = kit.model(LINEAR)
    weight = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weight, str(location), offset=16)
    weight.ClearField("raw_data")
    return model


@pytest.fixture(scope="module")
def client(kit, serve, tmp_path_factory):
    outside = tmp_path_factory.mktemp("repository")
    folder = outside / "models"
    (folder / "weights").mkdir(parents=True)
    (folder / "emptied/3").mkdir(parents=True)
    (folder / "notes.txt").write_text("not a model")
    good = kit.model(LINEAR)
    weights = bytes(16) + good.graph.initializer[0].raw_data
    for path in [outside / "secret", folder / "weights/all"]:
        path.write_bytes(weights)
    (folder / "weights/half").write_bytes(weights[:2000])
    (folder / "weights/pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    (folder / "link").symlink_to(outside / "secret")
    os.mkfifo(folder / "pipe.onnx")

    (outside / "blobs").mkdir()
    (outside / "blobs/a").write_bytes(with_weights_in(kit, "cached.data").SerializeToString())
    (outside / "blobs/b").write_bytes(weights)
    (folder / "cached.onnx").symlink_to(outside / "blobs/a")
    (folder / "cached.data").symlink_to(outside / "blobs/b")

    listed = kit.model(LINEAR)
    listed.graph.input.append(onnx.helper.make_tensor_value_info("W", 1, [4, 300]))
    models = {name: kit.model(text) for name, (text, *_) in REFUSED.items()} | {
        "good": good,
        "listed": listed,
        "._good": b"\0\5\26\7",
        "versions/9/model": b"older",
        "versions/10/model": good,
        "unversioned/model": good,
        "twice": good,
        "twice/1/model": good,
        "line\nbreak": b"",
        "\udcff": good,
        "latin_node": in_latin_1(kit.model(PAIR + "{ [latin] y = Det(x) }")),
        "latin_input": in_latin_1(kit.model("(float[2] latin) => (float[2] y) { y = Abs(latin) }")),
        "truncated": good.SerializeToString()[:1000],
        "pointer": b"version https://git-lfs.github.com/spec/v1\n",
        "old": kit.model(LINEAR, opset=6),
        "longest": chain(kit, 20_000),
        "too_long": chain(kit, 100_001),
        "external": with_weights_in(kit, "weights/all"),
        "external_short": with_weights_in(kit, "weights/half"),
        "external_pointer": with_weights_in(kit, "weights/pointer"),
        "external_absent": with_weights_in(kit, "weights/none"),
        "external_up": with_weights_in(kit, "weights/../../secret"),
        "external_absolute": with_weights_in(kit, outside / "secret"),
        "external_link": with_weights_in(kit, "link"),
        "external_pipe": with_weights_in(kit, "pipe.onnx"),
        "two_inputs": kit.model("(float[N,3] a, float[N,3] b) => (float[N,3] y) { y = Add(a, b) }"),
        "pictures": kit.model("(float[N,3,H,W] x) => (float[N,3,H,W] y) { y = Relu(x) }"),
        "mixing": kit.model("(float[1,3] x) => (float[1,3] y) { y = ReduceMean<axes=[0]>(x) }", 13),
    }
    return serve(models, folder=folder)


@pytest.fixture(scope="module")
def listing(client):
    return {model.name: model for model in client.models()}


def refusal(client, name, inputs, code=grpc.StatusCode.INVALID_ARGUMENT):
    with pytest.raises(convserve.Error) as caught:
        client.run(name, inputs)
    assert caught.value.code == code
    return str(caught.value)


REASONS = {name: parts for name, (_, *parts) in REFUSED.items()} | {
    "truncated": ["cut short"],
    "pointer": ["a Git LFS pointer"],
    "external_pointer": ['"weights/pointer" is a Git LFS pointer'],
    "line\nbreak": ["empty"],
    "\\377": ["not UTF-8"],
    "latin_node": ["we lack this op"],
    "latin_input": ["not UTF-8"],
    "pipe": ["cannot be read"],
    "emptied": ['"emptied/3/model.onnx" cannot be read'],
    "twice": ["two models of this name"],
    "old": ["opset is 6"],
    "too_long": ["100001 nodes; the limit is 100000"],
    "external_short": ['initializer "W"', '"weights/half" is cut short'],
    "external_absent": ['"weights/none" cannot be read'],
    "external_up": ["not inside the model's folder"],
    "external_absolute": ["not inside the model's folder"],
    "external_link": ["a link to outside"],
    "external_pipe": ["not a regular file"],
}


@pytest.mark.parametrize("name", REASONS)
def test_a_refused_model_gives_its_reason(client, listing, name):
    for part in REASONS[name]:
        assert part in listing[name].error
    assert listing[name].error in refusal(client, name, {"x": np.float32([0])})


def test_the_others_are_served_and_each_has_one_log_line(client, listing):
    assert listing.keys() - REASONS.keys() == {
        *("good", "listed", "versions", "unversioned", "external", "cached"),
        *("longest", "two_inputs", "pictures", "mixing"),
    }
    lines = client.server.log().splitlines()
    assert sum("model not loaded" in line for line in lines) == len(REASONS)
    assert sum("model loaded" in line for line in lines) == len(listing) - len(REASONS)
    assert not any(line.startswith("break") for line in lines)
    assert listing["versions"].version == "10"


@pytest.mark.parametrize("name", ["good", "listed", "versions", "external", "cached"])
def test_each_way_to_save_a_model_gives_the_same_result(kit, client, name):
    model = kit.model(LINEAR)
    inputs = kit.inputs(model)
    kit.assert_close(client.run(name, inputs), kit.run(model, inputs))


def test_an_unknown_model_lists_the_known_ones(client):
    message = refusal(client, "goood", {"x": np.float32([0])}, grpc.StatusCode.NOT_FOUND)
    assert '"goood"' in message
    assert '"good", ' in message


@pytest.mark.parametrize(
    ("name", "inputs", "reason"),
    [
        ("good", {"input": (1, 300)}, 'no input "input"; it has "x"'),
        ("good", {"x": (1, 299)}, "has shape [1, 299]; expected [-1, 300]"),
        ("good", {"x": (300,)}, "has shape [300]"),
        ("two_inputs", {"a": (1, 3)}, 'input "b" is missing'),
        ("two_inputs", {"a": (2, 3), "b": (1, 3)}, '"b" has 1 samples, but input "a" has 2'),
        ("pictures", {"x": (1, 8, 8, 3)}, "looks like an H, W, C picture"),
        ("pictures", {"x": (1, 3, 0, 8)}, "has shape [1, 3, 0, 8]"),
        ("mixing", {"x": (2, 3)}, "expected [1, 3]"),
    ],
)
def test_wrong_inputs_are_named(client, name, inputs, reason):
    arrays = {key: np.zeros(shape, np.float32) for key, shape in inputs.items()}
    assert reason in refusal(client, name, arrays)


def test_integers_are_not_taken_for_floats(client):
    assert "is int32; expected float32" in refusal(client, "good", {"x": np.zeros((1, 300), "i4")})


def test_calls_to_a_model_exported_at_batch_1_share_a_batch(kit, serve):
    model = kit.model(LINEAR)
    client = serve({"linear": model}, "--max-batch", 6, "--max-batch-delay", "1h")

    def call(samples):
        x = np.random.default_rng(samples).normal(size=(samples, 300)).astype(np.float32)
        stats = []
        outputs = client.run("linear", {"x": x}, on_stats=stats.append)
        alone = [kit.run(model, {"x": row[None]})["y"] for row in x]
        kit.assert_close(outputs, {"y": np.concatenate(alone)})
        return stats[0].batch_size

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(call, [1, 2, 3])) == [6, 6, 6]


def test_a_model_that_cannot_fit_the_memory_limit_fails_at_load(kit, serve):
    models = {
        "weights": "(float[1,1024] x, float[1280,1024] W) => (float[1,1280] y) "
        "{ y = Gemm<transB=1>(x, W) }",
        "intermediates": "(float[1,1,128,128] x, float[64,1,1,1] W) => (float[1,64,1,1] y) "
        "{ a = Conv(x, W) y = GlobalMaxPool(a) }",
        "small": LINEAR,
    }
    client = serve({k: kit.model(text) for k, text in models.items()}, "--memory-limit", "16MiB")
    errors = {model.name: model.error for model in client.models()}
    assert not errors.pop("small")
    for error in errors.values():
        assert "set by --memory-limit, are 2 MiB and 4 MiB" in error
