"""`convserve models`, `run` and `bench run`, and the libraries' calls for models.

Most of the models here give back their input, which shows what the command sent.
"""

import asyncio
import json

import numpy as np
import onnx.parser
import pytest
from PIL import Image

import convserve

MODELS = {
    "echo": "(float[N,3,28,28] x) => (float[N,3,28,28] y) {y = Identity(x)}",
    "open": "(float[N,3,H,W] x) => (float[N,3,H,W] y) {y = Identity(x)}",
    "grey": "(float16[N,1,28,28] x) => (float16[N,1,28,28] y) {y = Identity(x)}",
    "pixels": "(uint8[N,28,28,3] x) => (uint8[N,28,28,3] y) {y = Identity(x)}",
    "colour": "(float[N,3,28,28] x) => (float[N,3,1,1] y) {y = GlobalAveragePool(x)}",
    "scores": "(float[N,4] x) => (float[N,4] y) {y = Identity(x)}",
    "chances": "(float[N,2] x) => (float[N,2] y) {s = Sigmoid(x) y = Flatten(s)}",
    "pair": "(float[N,2] a, float[N,2] b) => (float[N,2] s, float[N,2] p) {s=Add(a,b) p=Mul(a,b)}",
}
MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
PLAIN = ["--prepare", "imagenet"]
PHOTO = Image.fromarray(np.random.default_rng(4).integers(0, 256, (75, 101, 3), np.uint8))


@pytest.fixture
def server(start_server, tmp_path):
    """Stands in for the shared server, so that `cli` calls it."""
    folder = tmp_path / "models"
    folder.mkdir()
    for name, text in MODELS.items():
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}')
        onnx.save(model, folder / f"{name}.onnx")
    (folder / "broken.onnx").write_bytes(b"\xff" * 9)
    PHOTO.save(tmp_path / "photo.png")
    return start_server("--models", folder)


@pytest.fixture
def sent(cli, tmp_path):
    """sent(model, picture, *flags) is the one sample that an echoing model got."""

    def run(model, picture, *flags):
        picture.save(tmp_path / "x.png")
        cli("run", model, "x.png", "-o", "out", *flags)
        return np.load(tmp_path / "out/x.npy")[0]

    return run


def fitted(picture, resized, top=0, left=0, size=(28, 28)):
    """[H, W, C] from 0 to 255, by Pillow. `resized` is width, height."""
    pixels = np.atleast_3d(picture.resize(resized, Image.BILINEAR)).astype(float)
    return pixels[top : top + size[0], left : left + size[1]]


def assert_planes(actual, pixels):
    np.testing.assert_allclose(actual, pixels.transpose(2, 0, 1), atol=1e-3)


def test_listing(cli, server):
    lines = cli("models").stdout.splitlines()
    assert lines[1].startswith("  error   ")
    assert lines[5:8] == [
        "colour, version 1, batched",
        "  input   x: float32 [-1, 3, 28, 28]",
        "  output  y: float32 [-1, 3, 1, 1]",
    ]

    async def listed():
        async with convserve.AsyncClient(server.address) as client:
            return await client.models()

    with convserve.Client(server.address) as client:
        models = {model.name: model for model in client.models()}
        outputs = client.run("pair", {"b": client.put([[3, 4]]), "a": [[1, 2]]})
    assert asyncio.run(listed()) == list(models.values())
    assert list(models) == sorted([*MODELS, "broken"])
    assert models["broken"].error
    assert models["grey"].inputs == (convserve.TensorSpec("x", np.dtype("f2"), (-1, 1, 28, 28)),)
    assert {name: y.tolist() for name, y in outputs.items()} == {"s": [[4, 6]], "p": [[3, 8]]}


def test_pictures_are_prepared_as_torchvision_does_on_request(sent):
    def prepared(model, picture, *flags):
        return sent(model, picture, "--prepare", "imagenet", *flags)

    tall, tiny = PHOTO.transpose(Image.TRANSPOSE), PHOTO.crop((0, 0, 5, 3))
    assert_planes(prepared("echo", PHOTO), (fitted(PHOTO, (43, 32), 2, 8) / 255 - MEAN) / STD)
    assert_planes(prepared("echo", tall), (fitted(tall, (32, 43), 8, 2) / 255 - MEAN) / STD)
    assert_planes(prepared("echo", tiny), (fitted(tiny, (53, 32), 2, 12) / 255 - MEAN) / STD)
    assert_planes(prepared("open", PHOTO, "--raw"), fitted(PHOTO, (344, 256), 16, 60, (224, 224)))


def test_flags_change_the_preparation(sent):
    whole = fitted(PHOTO, (28, 28))
    assert_planes(sent("echo", PHOTO, "--stretch", "--mean", 0.5, "--std", 0.5), whole / 127.5 - 1)
    caffe = sent("echo", PHOTO, "--stretch", "--raw", "--mean", "1,2,3", "--bgr")
    assert_planes(caffe, (whole - [1, 2, 3])[..., ::-1])
    cropped = sent("open", PHOTO, "--raw", "--size", "11,21", "--resize", 75)
    assert_planes(cropped, np.array(PHOTO)[32:43, 40:61])


def test_pictures_follow_the_models_channels_and_dtype(sent):
    grey, whole = PHOTO.convert("L"), fitted(PHOTO, (28, 28))
    assert_planes(sent("echo", grey, "--stretch", "--raw"), fitted(grey, (28, 28)).repeat(3, 2))
    luma = sent("grey", PHOTO, "--stretch", "--raw")
    assert luma.dtype == np.float16
    assert_planes(luma, fitted(grey, (28, 28)))
    pixels = sent("pixels", PHOTO, "--stretch")
    assert pixels.dtype == np.uint8
    np.testing.assert_array_equal(pixels, whole)


def test_top_classes(cli, tmp_path):
    np.save(tmp_path / "logits", np.log([[1, 2, 3, 4], [5, 1, 1, 3]]) + 90)
    np.save(tmp_path / "one", [0.25, 0, 0.75, 0])  # These look like probabilities, but are not.
    (tmp_path / "labels").write_bytes("\ufeffa\r\nb, bee\r\nç\r\nd\x1b[0m\r\n\r\n".encode())
    result = cli("run", "scores", "logits.npy", "one.npy", "--top", 2, "--labels", "labels")
    assert result.stderr == ""
    assert result.stdout.splitlines() == [
        *["logits.npy[0]", "  40.00%     3  d [0m", "  30.00%     2  ç"],
        *["logits.npy[1]", "  50.00%     0  a", "  30.00%     3  d [0m"],
        *["one.npy", "  39.20%     2  ç", "  23.77%     0  a"],
    ]
    np.save(tmp_path / "both", np.log([9, 9]))
    assert cli("run", "chances", "both.npy").stdout.split()[1::2] == ["90.00%", "90.00%"]


def test_many_files_keep_their_order_and_outlast_a_bad_one(cli, on_terminal, server, tmp_path):
    names = [f"{i}.png" for i in range(20)]
    for i, name in enumerate(names):
        Image.new("RGB", (40, 30), ["red", "lime", "blue"][i % 3]).save(tmp_path / name)
    (tmp_path / "bad.png").write_text("no picture")
    result = cli(
        "run", "colour", *names[:5], "bad.png", *names[5:], "--top", 1, *PLAIN, check=False
    )
    lines = result.stdout.splitlines()
    assert (result.returncode, lines[::2]) == (1, names)
    assert [int(line.split()[1]) for line in lines[1::2]] == [i % 3 for i in range(20)]
    assert result.stderr.splitlines() == [
        "convserve: cannot read bad.png: it is not a .npy, JPEG, PNG or WebP file",
        "convserve: 1 of 21 files failed",
    ]
    assert "19 of 20 files" in on_terminal("run", "colour", *names, *PLAIN)


def test_several_inputs_and_outputs(cli, tmp_path):
    np.save(tmp_path / "a", [1, 2])
    np.save(tmp_path / "b", [[3.0, 4.0]])
    cli("run", "pair", "--input", "a=a.npy", "b.npy", "-o", "deep/out")
    outputs = {path.name: np.load(path).tolist() for path in (tmp_path / "deep/out").iterdir()}
    assert outputs == {"b.s.npy": [[4, 6]], "b.p.npy": [[3, 8]]}
    assert (
        "y is float32 [1, 3, 28, 28]; keep it with -o"
        in cli("run", "echo", "photo.png", *PLAIN).stdout
    )


def test_bench(cli):
    for words, batch in [
        (["pair"], 1),
        (["colour", "--batch", 3], 3),
        (["open", "photo.png", *PLAIN], 1),
    ]:
        result = cli("bench", "run", *words, "--warmup", 0, "--duration", 0.05, "--json")
        [row] = json.loads(result.stdout)
        assert (list(row["batch_sizes"]), row["failures"]) == ([str(batch)], {})


def test_complaints(refused, tmp_path):
    np.save(tmp_path / "x", np.float32([[1, 2, 3, np.nan]]))
    (tmp_path / "two").write_text("a\nb\n")
    (tmp_path / "wide").write_text("a\nb\nc\n", "utf-16")
    for line, cause in [
        ("run resnet photo.png", "no model 'resnet'; it has broken, chances"),
        ("run broken photo.png", "broken did not load: "),
        ("run scores photo.png", "the model takes x: float32 [-1, 4]"),
        ("run scores x.npy", "x.npy: the scores hold NaN"),
        ("run echo x.npy", "[1, 4]"),
        ("run echo photo.png", "Give --prepare imagenet, or"),
        ("run echo photo.png --stretch --mean 0.5", "with --mean and --std"),
        ("run echo photo.png --stretch --letterbox", "give one of"),
        ("run open photo.png --stretch --raw", "size must be given"),
        ("run echo photo.png --stretch --raw --top 1", "need a first output of [N, classes]"),
        ("run echo photo.png --raw --resize 20", "less than the crop"),
        ("run echo photo.png --stretch --raw --mean 1,2", "mean has 2 numbers"),
        ("run pixels photo.png --mean 1", "takes uint8"),
        (
            "run colour photo.png --stretch --raw --labels two",
            "2 lines, but the model has 3 classes",
        ),
        ("run colour photo.png --labels wide", "not UTF-8"),
        ("run pair x.npy", "--input NAME=FILE"),
        ("run pair x.npy --input c=x.npy", "for each of a, b"),
        ("run scores x.npy -o .", "would replace the input x.npy"),
        ("run echo x.png x.jpg -o out", "would replace an output of x.png"),
        ("run echo photo.png -o two", "cannot make the folder two"),
        ("bench run open", "an axis of any size"),
    ]:
        assert cause in refused(*line.split()), line
    assert "FILE is required" in refused("run", "echo", status=2)
    assert "--std is '0'" in refused("run", "echo", "photo.png", "--std", 0, status=2)


def test_int64_and_bool_cross_the_command_whole(start_server, cli, tmp_path):
    text = "(int64[N,2] a, bool[N,2] b) => (int64[N,2] s, bool[N,2] n) {s=Add(a,a) n=Not(b)}"
    (tmp_path / "wide").mkdir()
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}')
    onnx.save(model, tmp_path / "wide/m.onnx")
    np.save(tmp_path / "a.npy", np.int64([[2**60 + 1, -3]]))
    np.save(tmp_path / "b.npy", np.array([[True, False]]))
    address = start_server("--models", tmp_path / "wide").address
    cli("run", "m", "a.npy", "--input=b=b.npy", "-o", "out", "--server", address)
    (total,), (negated,) = (list((tmp_path / "out").glob(f"*{name}.npy")) for name in "sn")
    np.testing.assert_array_equal(np.load(total), np.int64([[2**61 + 2, -6]]), strict=True)
    np.testing.assert_array_equal(np.load(negated), np.array([[False, True]]), strict=True)
