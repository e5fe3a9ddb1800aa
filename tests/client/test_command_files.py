"""The command reads files as NumPy and Pillow do, and never leaves one half-written."""

import io
import struct
import subprocess
import zlib

import ml_dtypes
import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

RANDOM = np.random.default_rng(2)
ARRAY = RANDOM.integers(0, 100, (2, 3, 4, 5))
PIXELS = RANDOM.integers(0, 256, (6, 9, 3), np.uint8)
SMOOTH = Image.fromarray(PIXELS).resize((180, 120), Image.Resampling.BICUBIC)


def npy(array, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asarray(array), **options)
    return file.getvalue()


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def png(width, height, depth, colour_type, rows):
    """Pillow writes neither 16-bit colour nor a header that lies."""
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def without_two_scans():
    """A grey JPEG whose frame promises three channels."""
    before, mark, after = encoded(SMOOTH.convert("L"), "JPEG").partition(b"\xff\xc0")
    frame = b"\0\x11" + after[2:7] + b"\3" + after[8:11] + b"\2\x11\0\3\x11\0"
    return before + mark + frame + after[11:]


def as_tensor(picture):
    return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)[None]


@pytest.fixture
def read(cli, tmp_path):
    """read(contents) is the tensor that the command makes of a file."""

    def run(contents, *flags, name="input"):
        (tmp_path / name).write_bytes(contents)
        cli("clone", name, "-o", "output.npy", *flags)
        return np.load(tmp_path / "output.npy")

    return run


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("saved", "expected"),
    [(f"{end}{code}", code) for end in "<>" for code in ["f2", "f4", "i1", "u1", "i4"]]
    + [("<f8", "f4"), (">f8", "f4")]
    + [(code, "i4") for code in ["?", "i2", ">u2", "u4", "i8", ">i8", "u8"]],
)
def test_npy_dtypes_and_orders(read, saved, expected, order):
    array = np.array(ARRAY, saved, order=order)
    np.testing.assert_array_equal(read(npy(array)), array.astype(expected), strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (3,), (0, 2)])
def test_npy_versions_and_shapes(read, version, shape):
    array = np.full(shape, 1.5, np.float32)
    np.testing.assert_array_equal(read(npy(array, version=version)), array, strict=True)


def test_bfloat16_npy(read):
    contents = npy(ARRAY.astype(ml_dtypes.bfloat16))
    np.testing.assert_array_equal(read(contents, "--dtype", "float32"), ARRAY)


def test_channels_last_npy(read):
    tensor = read(npy(PIXELS), "--input-format", "channels_last")
    np.testing.assert_array_equal(tensor, PIXELS.transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("mode", "clean"),
    [("RGB", "RGB"), ("RGBA", "RGB"), ("P", "RGB"), ("L", "L"), ("LA", "L"), ("1", "L")],
)
def test_png_modes(read, mode, clean):
    picture = Image.fromarray(PIXELS).convert(mode)
    tensor = read(encoded(picture, "PNG"), name="été 100% {a}.PNG")
    np.testing.assert_array_equal(tensor, as_tensor(picture.convert(clean)), strict=True)


@pytest.mark.parametrize(("channels", "colour_type"), [(1, 0), (3, 2)])
def test_16_bit_png_has_the_same_range(read, channels, colour_type):
    pixels = PIXELS[..., :channels]
    whole = (pixels.astype(int) * 257).astype(">u2")
    tensor = read(png(9, 6, 16, colour_type, whole))
    np.testing.assert_array_equal(tensor, as_tensor(pixels), strict=True)
    fine = (pixels.astype(int) * 255 + 3).astype(">u2")
    tensor = read(png(9, 6, 16, colour_type, fine))
    np.testing.assert_array_equal(tensor, as_tensor(fine).astype("f4") / 257, strict=True)


@pytest.mark.parametrize("alpha", [255, 254])
def test_lost_transparency_is_reported(cli, tmp_path, alpha):
    picture = Image.fromarray(PIXELS).convert("RGBA")
    picture.putpixel((8, 5), (0, 0, 0, alpha))
    picture.save(tmp_path / "in.png")
    assert ("transparency" in cli("clone", "in.png", "-o", "out.npy").stderr) == (alpha < 255)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(("mode", "clean"), [("RGB", "RGB"), ("L", "L"), ("CMYK", "RGB")])
def test_jpeg_kinds(read, mode, clean, progressive):
    contents = encoded(SMOOTH.convert(mode), "JPEG", progressive=progressive, subsampling=0)
    expected = as_tensor(Image.open(io.BytesIO(contents)).convert(clean))
    np.testing.assert_array_equal(read(contents), expected)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("xmp", [b'<x tiff:Orientation="6"/>', b"<tiff:Orientation>8</"])
def test_xmp_orientation(read, kind, xmp):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp)
    contents = encoded(SMOOTH, kind, xmp=xmp, pnginfo=text)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(contents)))
    assert upright.size == SMOOTH.size[::-1] != SMOOTH.size
    np.testing.assert_array_equal(read(contents), as_tensor(upright))


def test_a_jpeg_that_lacks_only_its_end_marker_is_whole(read):
    contents = encoded(SMOOTH, "JPEG")
    np.testing.assert_array_equal(read(contents[:-2]), as_tensor(Image.open(io.BytesIO(contents))))


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize(
    "options", [{}, {"lossless": True}, {"save_all": True, "append_images": [SMOOTH.rotate(90)]}]
)
def test_webp_kinds(read, mode, options):
    contents = encoded(SMOOTH.convert(mode), "WEBP", **options)
    expected = as_tensor(Image.open(io.BytesIO(contents)).convert("RGB"))
    np.testing.assert_array_equal(read(contents), expected)


@pytest.mark.parametrize("kind", ["JPEG", "JPEG after XMP", "JPEG after a comment", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(read, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    contents = encoded(SMOOTH, kind.split()[0], exif=exif, subsampling=0)
    expected = as_tensor(ImageOps.exif_transpose(Image.open(io.BytesIO(contents))))
    if kind == "JPEG after XMP":
        xmp = b"http://ns.adobe.com/xap/1.0/\0<x/>"
        contents = contents[:2] + b"\xff\xe1" + struct.pack(">H", len(xmp) + 2) + xmp + contents[2:]
    if kind == "JPEG after a comment":
        contents = contents[:2] + b"\xff\xfe\x00\x04hi" + contents[2:]
    np.testing.assert_array_equal(read(contents), expected)


BAD_FILES = {
    "empty": (b"", "it is empty"),
    "text": (b"1,2,3\n", "not a .npy, JPEG, PNG or WebP"),
    "npz": (b"PK\3\4", ".npz"),
    "short_npy": (npy(ARRAY)[:-1], "cut short"),
    "short_header": (npy(ARRAY)[:20], "cut short"),
    "two_arrays": (npy(ARRAY) * 2, "several arrays"),
    "complex": (npy([1j]), "<c16"),
    "strings": (npy(["a"]), "<U1"),
    "objects": (npy([None]), "|O"),
    "records": (npy(np.zeros(1, "f4,i4")), "records"),
    "wide": (npy([2**31]), "2147483648 does not fit int32"),
    "huge": (npy([1]).replace(b"(1,), }" + b" " * 20, b"(4294967296, 4294967296), }"), "too many"),
    "short_png": (encoded(SMOOTH, "PNG")[:-200], "cut short"),
    "short_jpeg": (encoded(SMOOTH, "JPEG")[:-200], "cut short"),
    "short_progressive": (encoded(SMOOTH, "JPEG", progressive=True)[:-200], "cut short"),
    "short_webp": (encoded(SMOOTH, "WEBP")[:-20], "cut short"),
    "ended_jpeg": (encoded(SMOOTH, "JPEG")[:-200] + b"\xff\xd9", "cut short"),
    "short_exif": (b"\xff\xd8\xff\xe1\x10\x00Exif", "cut short"),
    "one_channel_of_three": (without_two_scans(), "cut short"),
    "ended_between_scans": (
        encoded(SMOOTH, "JPEG", progressive=True).rpartition(b"\xff\xc4")[0] + b"\xff\xd9",
        "cut short",
    ),
    "vast_png": (png(30000, 30000, 8, 0, []), "30000 x 30000 pixels is past the limit"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_file_is_named_with_its_fault(refused, tmp_path, name):
    contents, cause = BAD_FILES[name]
    (tmp_path / "input").write_bytes(contents)
    line = refused("clone", "input", "-o", "output.npy")
    assert "cannot read input: " in line
    assert cause in line
    assert not (tmp_path / "output.npy").exists()


def test_unreadable_paths(refused, tmp_path):
    assert "No such file" in refused("clone", "two\nlines", "-o", "output.npy")
    assert "Is a directory" in refused("clone", ".", "-o", "output.npy")
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(2**31)
    assert "2 GiB" in refused("clone", "sparse", "-o", "output.npy")


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_png_rounds_and_clamps(cli, tmp_path, dtype):
    np.save(tmp_path / "x.npy", [[-5, 1e-7, 0.5, 1.5, 100, 300, np.nan, np.inf, -np.inf]])
    cli("clone", "x.npy", "--dtype", dtype, "-o", "y.PNG")
    assert np.asarray(Image.open(tmp_path / "y.PNG")).tolist() == [
        [0, 0, 0, 2, 100, 255, 0, 255, 0]
    ]


def test_png_normalizes(cli, tmp_path):
    np.save(tmp_path / "x.npy", [[-1, -0.6, 1, np.inf]])
    cli("clone", "x.npy", "--normalize", "-o", "y.png")
    assert np.asarray(Image.open(tmp_path / "y.png")).tolist() == [[0, 51, 255, 255]]


@pytest.mark.parametrize("order", ["contiguous", "channels_last"])
def test_png_round_trip(cli, tmp_path, order):
    Image.fromarray(PIXELS).save(tmp_path / "x.png")
    cli("clone", "x.png", "--memory-format", order, "-o", "x.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "x.png"), PIXELS)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-o", "y.jpg"], ".npy or .png"),
        (["-o", "missing/y.npy"], "No such file"),
        (["-o", "folder.npy"], "not a regular file"),
        (["-o", "y.npy", "--normalize"], "only for a .png"),
        (["-o", "old.png"], "float32 [2, 3, 4, 5]"),
    ],
)
def test_bad_output_changes_nothing(refused, tmp_path, flags, cause):
    np.save(tmp_path / "x.npy", ARRAY.astype(np.float32))
    (tmp_path / "folder.npy").mkdir()
    (tmp_path / "old.png").write_text("old")
    before = set(tmp_path.iterdir())
    assert cause in refused("clone", "x.npy", *flags)
    assert set(tmp_path.iterdir()) == before
    assert (tmp_path / "old.png").read_text() == "old"


def test_failed_write_keeps_the_old_file(binaries, server, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(10000, np.float32))
    (tmp_path / "y.npy").write_text("old")
    result = subprocess.run(
        ["prlimit", "--fsize=1000", binaries / "convserve", "clone", "x.npy", "-o", "y.npy"],
        cwd=tmp_path,
        env={"CONVSERVE_SERVER": server.address},
        capture_output=True,
        text=True,
        # Python ignores SIGXFSZ, and so does this child: its write fails as on a full disk.
        restore_signals=False,
    )
    assert (result.returncode, result.stderr) == (
        1,
        "convserve: cannot write y.npy: File too large\n",
    )
    assert {path.name for path in tmp_path.iterdir()} == {"x.npy", "y.npy"}
    assert (tmp_path / "y.npy").read_text() == "old"


def test_replacing_keeps_link_and_permissions(read, tmp_path):
    (tmp_path / "target.npy").touch(0o600)
    (tmp_path / "output.npy").symlink_to("target.npy")
    np.testing.assert_array_equal(read(npy(ARRAY)), ARRAY)
    assert (tmp_path / "output.npy").is_symlink()
    assert (tmp_path / "target.npy").stat().st_mode & 0o777 == 0o600
