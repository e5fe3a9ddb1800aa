"""Pictures that the server prepares, beside Pillow. Most of the models give back their input."""

import asyncio
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import convserve

from .folders import eventually, metric, put, rows, triton

RANDOM = np.random.default_rng(7)
PHOTO = Image.fromarray(RANDOM.integers(0, 256, (75, 101, 3), np.uint8))
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
NORMALIZED = {"image_mean": MEAN, "image_std": STD}
OPEN = "(float[N,3,H,W] x) => (float[N,3,H,W] y) { y = Identity(x) }"
FIXED = "(float[1,3,20,24] x) => (float[1,3,20,24] y) { y = Identity(x) }"
MEANS = (
    "(float[1,3,20,24] x) => (float[1,3] y) { m = GlobalAveragePool(x) f = Flatten(m) y = %s(f) }"
)


def parameters(**values):
    return "".join(
        f'parameters {{ key: "{name}" value {{ string_value: "{value}" }} }}\n'
        for name, value in values.items()
    )


def hub(kind, **fields):
    return {"preprocessor_config.json": json.dumps({"image_processor_type": kind} | fields)}


def timm(**fields):
    usual = {"input_size": [3, 20, 20], "interpolation": "bicubic", "mean": MEAN, "std": STD}
    return {"config.json": json.dumps({"pretrained_cfg": usual | fields})}


STRETCH = {"config.pbtxt": parameters(picture_fit="stretch")}
# The files beside an open model, and what Pillow does to PHOTO: resize, filter and crop.
SOURCES = {
    "timm": (timm(crop_pct=0.85), (30, 23), Image.BICUBIC, (5, 2, 25, 22)),
    "squash": (timm(crop_pct=0.8, crop_mode="squash"), (25, 25), Image.BICUBIC, (2, 2, 22, 22)),
    "vit": (hub("ViTImageProcessor", size=16, **NORMALIZED), (16, 16), Image.BILINEAR, None),
    "by_model_type": (
        hub("", size={"height": 9, "width": 200}, resample=3, **NORMALIZED)
        | {"config.json": '{"model_type": "vit"}'},
        (200, 9),
        Image.BICUBIC,
        None,
    ),
    "clip": (
        hub("CLIPImageProcessor", size={"shortest_edge": 23}, crop_size=20, **NORMALIZED),
        (30, 23),
        Image.BICUBIC,
        (5, 1, 25, 21),
    ),
    "convnext": (
        hub("ConvNextFeatureExtractor", size=20, crop_pct=0.8, resample=2, **NORMALIZED),
        (33, 25),
        Image.BILINEAR,
        (6, 2, 26, 22),
    ),
    "detr": (
        hub("DetrFeatureExtractor", size=40, max_size=50, **NORMALIZED),
        (50, 37),
        Image.BILINEAR,
        None,
    ),
    "overridden": (
        timm() | {"config.pbtxt": parameters(picture_fit="stretch", picture_size="7,5")},
        (5, 7),
        Image.BICUBIC,
        None,
    ),
}
OTHERS = {
    "letterbox": (
        FIXED,
        {
            "config.pbtxt": parameters(
                picture_fit="letterbox", picture_range=255, picture_channels="bgr"
            )
        },
    ),
    "pixels": ("(uint8[N,20,24,3] x) => (uint8[N,20,24,3] y) { y = Identity(x) }", STRETCH),
    "last": ("(float[N,20,24,3] x) => (float[N,20,24,3] y) { y = Identity(x) }", STRETCH),
    "grey": ("(float16[N,1,20,24] x) => (float16[N,1,20,24] y) { y = Identity(x) }", STRETCH),
    "layer": (
        "(float[1,3,20,24] x, float[4,3,3,3] K) => (float[1,4,18,22] y) { y = Conv(x, K) }",
        STRETCH,
    ),
    "logits": (MEANS % "Identity", STRETCH | {"labels.txt": "red\ngreen"}),
    "softmax": (MEANS % "Softmax", STRETCH),
    "sigmoid": (MEANS % "Sigmoid", STRETCH),
    "several": (
        MEANS % "Identity",
        {
            "config.json": '{"problem_type": "multi_label_classification"}',
            "config.pbtxt": parameters(picture_fit="stretch", picture_mean=0, picture_std=1),
        }
        | hub("LevitImageProcessor"),
    ),
    "told": (
        MEANS % "Identity",
        {"config.pbtxt": parameters(picture_fit="stretch", scores="none")},
    ),
    "all_open": ("(float[N,C,H,W] x) => (float[N,C,H,W] y) { y = Identity(x) }", timm()),
    "half_mended": (FIXED, hub("LevitImageProcessor") | STRETCH),
    "silent": (FIXED, {}),
    "unknown": (FIXED, hub("LevitImageProcessor", size=20)),
    "other_size": (FIXED, timm()),
    "vector": ("(float[1,4] x) => (float[1,4] y) { y = Relu(x) }", {}),
}
WRONG = {
    "no setting": {"picture_fit": "stretch", "picture_men": 1},
    "expected crop or stretch": {"picture_mean": 1},
    "needs a resize": {"picture_fit": "crop"},
    "but the model takes 20,24": {"picture_fit": "stretch", "picture_size": 20},
    "less than the crop": {"picture_fit": "crop", "picture_resize": 19},
    "std is": {"picture_fit": "stretch", "picture_std": 0},
    "scores is": {"scores": "tanh"},
}


def file(picture, kind="PNG", **options):
    saved = io.BytesIO()
    picture.save(saved, kind, **options)
    return convserve.Picture(saved.getvalue())


@pytest.fixture(scope="module")
def client(kit, serve, tmp_path_factory, device):
    folder = tmp_path_factory.mktemp("models")
    models = OTHERS | {name: (OPEN, files) for name, (files, *_) in SOURCES.items()}
    for index, values in enumerate(WRONG.values()):
        models[f"wrong{index}"] = FIXED, {"config.pbtxt": parameters(**values)}
    for name, (text, files) in models.items():
        put(folder / name, {"model.onnx": kit.model(text)} | files)
    return serve({}, "--memory-limit", "256MiB", folder=folder, device=device)


def planes(picture):
    return np.atleast_3d(picture).transpose(2, 0, 1)[None]


@pytest.mark.parametrize("name", SOURCES)
def test_the_files_beside_a_model_prepare_its_pictures(client, cli, tmp_path, name):
    _, resized, kind, box = SOURCES[name]
    expected = planes((np.array(PHOTO.resize(resized, kind).crop(box)) / 255 - MEAN) / STD)
    np.testing.assert_allclose(client.run(name, {"x": file(PHOTO)})["y"], expected, atol=1e-6)
    PHOTO.save(tmp_path / "x.png")
    cli("--server", client.server.address, "run", name, "x.png", "-o", "out")
    np.testing.assert_allclose(np.load(tmp_path / "out/x.npy"), expected, atol=1e-6)


def test_any_size_and_kind_is_resized_as_pillow_does(client):
    random = np.random.default_rng(1)
    for index in range(60):
        height, width = np.exp(random.uniform(0, 6.5, 2)).astype(int)
        picture = Image.fromarray(random.integers(0, 256, (height, width, 3), np.uint8))
        kind = ["PNG", "JPEG", "WEBP"][index % 3]
        sent = file(picture.convert("L") if index % 4 == 0 else picture, kind)
        decoded = Image.open(io.BytesIO(sent.data)).convert("RGB")
        pixels = client.run("pixels", {"x": sent})["y"][0].astype(int)
        np.testing.assert_allclose(pixels, decoded.resize((24, 20), Image.BILINEAR), atol=1)
        levels = (
            client.run("overridden", {"x": sent})["y"][0].transpose(1, 2, 0) * STD + MEAN
        ) * 255
        np.testing.assert_allclose(levels, decoded.resize((5, 7), Image.BICUBIC), atol=1)


def test_pictures_follow_the_inputs_axes_channels_and_dtype(kit, client):
    small = PHOTO.resize((24, 20), Image.BILINEAR)
    assert client.run("all_open", {"x": file(PHOTO)})["y"].shape == (1, 3, 20, 20)
    last = client.run("last", {"x": [file(PHOTO)] * 3})["y"]
    np.testing.assert_allclose(last, [np.array(small) / 255] * 3, atol=1e-6)
    grey = planes(PHOTO.convert("L").resize((24, 20), Image.BILINEAR)) / 255
    np.testing.assert_array_equal(client.run("grey", {"x": file(PHOTO)})["y"], grey.astype("f2"))
    expected = kit.run(kit.model(OTHERS["layer"][0]), {"x": np.float32(planes(small) / 255)})
    kit.assert_close(client.run("layer", {"x": file(PHOTO)}), expected)


def test_a_letterbox_tells_where_the_upright_picture_lies(client):
    exif = Image.Exif()
    exif[0x0112] = 6
    outputs = client.run("letterbox", {"x": [file(PHOTO), file(PHOTO, exif=exif)]})
    np.testing.assert_allclose(outputs["x.letterbox"], [[24 / 101, 0, 1], [20 / 101, 4, 0]], 1e-6)
    canvas = Image.new("RGB", (24, 20), (114,) * 3)
    canvas.paste(PHOTO.rotate(-90, expand=True).resize((15, 20), Image.BILINEAR), (4, 0))
    np.testing.assert_array_equal(outputs["y"][1:], planes(canvas)[:, ::-1])


def test_tritons_clients_send_pictures_as_bytes(client):
    triton("pictures", client.server)


def test_the_model_decides_how_scores_become_probabilities(client):
    # These scores add up to 1, as probabilities would.
    means = np.array([51, 204, 0]) / 255
    picture = file(Image.new("RGB", (9, 9), (51, 204, 0)))
    softmax, sigmoid = np.exp(means) / np.exp(means).sum(), 1 / (1 + np.exp(-means))
    rules = {"logits": softmax, "softmax": softmax, "sigmoid": sigmoid, "several": sigmoid}
    for name, expected in (rules | {"told": means}).items():
        classes = client.classify(name, picture)
        assert [one.index for one in classes] == [1, 0, 2]
        np.testing.assert_allclose([one.score for one in classes], expected[[1, 0, 2]], 1e-5)

    async def best():
        async with convserve.AsyncClient(client.server.address) as waiting:
            return await waiting.classify("logits", picture.data, top=1, version=1)

    assert [one.label for one in asyncio.run(best())] == ["green"]


def test_the_command_has_the_models_labels_and_flags_override_its_preparation(
    client, cli, tmp_path
):
    Image.new("RGB", (9, 9), (51, 204, 0)).save(tmp_path / "x.png")
    words = ["--server", client.server.address, "run", "logits", "x.png", "--top", 1]
    assert cli(*words).stdout.split()[1:] == ["50.05%", "1", "green"]
    assert cli(*words, "--mean", "0,1,0").stdout.split()[-1] == "red"


@pytest.mark.parametrize(
    ("name", "picture", "reason"),
    [
        ("silent", file(PHOTO), r'nothing says how.*"picture_fit"'),
        ("unknown", file(PHOTO), 'we do not know the steps of "LevitImageProcessor"'),
        ("half_mended", file(PHOTO), "needs picture_fit, picture_mean and picture_std"),
        ("other_size", file(PHOTO), "size is 20,20, but the model takes 20,24"),
        ("vector", file(PHOTO), "A picture needs"),
        ("pixels", convserve.Picture(b""), "is empty"),
        ("pixels", convserve.Picture(b"GIF89a"), "not a JPEG, PNG or WebP"),
        ("pixels", [file(PHOTO), convserve.Picture(file(PHOTO).data[:-99])], "picture 1: .*short"),
        ("pixels", file(Image.new("1", (6000, 6000))), "decoded pictures.*--memory-limit"),
        ("detr", [file(PHOTO), file(PHOTO.rotate(90, expand=True))], "must be alike"),
        ("pixels", [file(PHOTO), 1], "mixes pictures"),
    ],
)
def test_refusals(client, name, picture, reason):
    with pytest.raises(convserve.Error, match=reason):
        client.run(name, {"x": picture})
    eventually(lambda: metric(client.server, "convserve_memory_bytes", pool="tensors") == 0)


def test_only_a_classifier_classifies(client):
    with pytest.raises(convserve.Error, match=r"floats of \[1, classes\]"):
        client.classify("layer", file(PHOTO))


def test_the_config_that_a_refusal_shows_works(kit, client, serve, tmp_path):
    with pytest.raises(convserve.Error) as caught:
        client.run("silent", {"x": file(PHOTO)})
    config = str(caught.value).partition("preparation: ")[2]
    put(tmp_path / "m", {"model.onnx": kit.model(OPEN), "config.pbtxt": config})
    assert serve({}, folder=tmp_path).run("m", {"x": file(PHOTO)})["y"].shape == (1, 3, 224, 224)


def test_a_wrong_parameter_refuses_the_model_but_anothers_file_does_not(client):
    for index, reason in enumerate(WRONG):
        assert reason in rows(client, f"wrong{index}")[1]["1"]
    assert client.run("unknown", {"x": np.ones((1, 3, 20, 24))})["y"].all()
    client.server.wait_for_log('but no pictures model="unknown"')


def test_pictures_share_a_batch_and_a_damaged_one_fails_alone(kit, serve, tmp_path):
    put(tmp_path / "m", {"model.onnx": kit.model(MEANS % "Softmax")} | STRETCH)
    client = serve({}, "--max-batch", 3, "--max-batch-delay", "1h", folder=tmp_path)
    stats = []
    pictures = [file(PHOTO, kind).data for kind in ["PNG", "JPEG", "WEBP"]]
    with ThreadPoolExecutor(3) as threads:
        calls = [
            threads.submit(client.classify, "m", one, on_stats=stats.append) for one in pictures[:2]
        ]
        with pytest.raises(convserve.Error, match="cut short"):
            client.classify("m", pictures[1][:-300])
        client.classify("m", pictures[2], on_stats=stats.append)
        assert all(call.result() for call in calls)
    assert [one.batch_size for one in stats] == [3, 3, 3]
