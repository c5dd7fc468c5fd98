"""`corefield filter` on pictures as Pillow writes them, checked with Pillow and SciPy."""

import json
import os
import struct
import subprocess
import zlib

import numpy as np
import pytest
from epu_driver import ROOT
from PIL import Image, ImageOps
from scipy import ndimage

COREFIELD = os.environ.get("COREFIELD", str(ROOT / "target" / "debug" / "corefield"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    command = [COREFIELD, "filter", *map(str, arguments)]
    return subprocess.run(command, check=False, capture_output=True, text=True, timeout=60)


def filtered(source, *options, kind="median", target="out.png"):
    result = run(kind, source, "-o", target, *options)
    assert result.returncode == 0, result.stderr
    return np.array(Image.open(target)).astype(int)


def scene():
    rows, cols = np.mgrid[:37, :53]
    waves = [
        128 + 100 * np.sin(rows / a + cols / b) for a, b in [(9, 20), (30, 7), (11, -13), (5, 5)]
    ]
    return Image.fromarray(np.stack(waves, axis=2).astype(np.uint8))


def median(image, size=3):
    return ndimage.median_filter(np.array(image), size, mode="nearest", axes=(0, 1))


@pytest.mark.parametrize(
    ("name", "mode", "seen_as", "options"),
    [
        ("in.png", "L", "L", {}),
        ("in.png", "RGB", "RGB", {}),
        ("in.png", "P", "RGB", {}),
        ("in.png", "1", "L", {}),
        ("in.pbm", "1", "L", {}),
        ("in.pgm", "L", "L", {}),
        ("in.ppm", "RGB", "RGB", {}),
        ("misnamed.jpg", "RGB", "RGB", {"format": "PNG"}),
    ],
)
def test_lossless_pictures_are_read_exactly(name, mode, seen_as, options):
    image = scene().convert("RGB").convert(mode)
    image.save(name, **options)
    np.testing.assert_array_equal(filtered(name), median(image.convert(seen_as)))


@pytest.mark.parametrize("name", ["in.png", "in.pgm"])
def test_16_bit_samples_are_rounded(name):
    samples = np.random.default_rng(0).integers(0, 1 << 16, (9, 11), np.uint16)
    Image.fromarray(samples).save(name)
    np.testing.assert_array_equal(filtered(name), median(np.rint(samples / 257)))


@pytest.mark.parametrize("mode", ["LA", "RGBA"])
def test_alpha_passes_through(mode):
    image = scene().convert(mode)
    image.save("in.png")
    expected = median(image)
    expected[..., -1] = np.array(image)[..., -1]
    np.testing.assert_array_equal(filtered("in.png"), expected)
    np.testing.assert_array_equal(
        filtered("in.png", target="out.pnm"), expected[..., :-1].squeeze()
    )


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("L", {}),
        ("RGB", {}),
        ("RGB", {"progressive": True}),
        ("RGB", {"subsampling": 0}),
        ("CMYK", {}),
    ],
)
def test_jpeg_is_read_and_written(mode, options):
    scene().convert("RGB").convert(mode).save("in.jpg", **options)
    expected = median(Image.open("in.jpg").convert("L" if mode == "L" else "RGB"))
    assert np.abs(filtered("in.jpg") - expected).max() <= 6
    assert np.abs(filtered("in.jpg", target="out.JPEG") - expected).mean() < 2


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["in.jpg", "in.png"])
def test_pictures_are_turned_upright(name, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x0112] = orientation
    scene().convert("L").save(name, exif=exif)
    assert np.abs(filtered(name) - median(ImageOps.exif_transpose(Image.open(name)))).max() <= 1


@pytest.mark.parametrize(
    "contents",
    [
        b"P1\n# two rows\n2 2\n01 01",
        b"P2 2 2 15 15 0 # a comment\n 15 0",
        b"\xef\xbb\xbfP2\r\n2 2\r\n255\r\n255 0\r\n255 0\r\n",
        "P2\n2 2\n1\n1 0\n1 0\n".encode("utf-16"),
        b"P5\r\n2 2\r\n255\r\n\xff\0\xff\0",
        b"P5 2 2 3#comment\n\3\0\3\0",
    ],
)
def test_pnm_as_people_write_it(tmp_path, contents):
    (tmp_path / "in.pnm").write_bytes(contents)
    assert filtered("in.pnm").tolist() == [[255, 0], [255, 0]]


def test_every_machine_gives_the_same_picture_and_a_record(tmp_path):
    image = scene().convert("RGB")
    image.save("in.png")
    (tmp_path / "q5.toml").write_text('format = 1\nextends = "q8"\n[grid]\nsize = 5\n')
    taps = np.outer([1, 2, 1], [1, 2, 1])[..., None] / 16
    expected = np.floor(ndimage.correlate(np.array(image, float), taps, mode="mirror") + 0.5)
    cycles = []
    for machine in ["q5.toml", "q8", "q16", "q32"]:
        found = filtered("in.png", "--machine", machine, "--record", "run.json", kind="gaussian")
        np.testing.assert_array_equal(found, expected)
        record = json.loads((tmp_path / "run.json").read_text())
        assert record["cycles"] == sum(record["epu"]["cycles"].values())
        assert record["epu"]["bytes"]["ocm_to_ddr"] == expected.size
        cycles.append(record["cycles"])
    assert cycles == sorted(set(cycles), reverse=True)
    np.testing.assert_array_equal(filtered("in.png", "--size", 5), median(image, 5))


def test_sobel_is_the_length_of_the_gradient():
    image = scene().convert("L")
    image.save("in.png")
    x, y = (ndimage.sobel(np.array(image, int), axis, mode="mirror") for axis in (0, 1))
    np.testing.assert_array_equal(
        filtered("in.png", kind="sobel"), np.sqrt(x * x + y * y).astype(int)
    )


def huge_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 100_000, 100_000, 8, 0, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + struct.pack(">I", 13)
        + header
        + struct.pack(">I", zlib.crc32(header))
    )


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"", "is empty"),
        (b"GIF89a", "not a PNG, JPEG or PNM"),
        (huge_png(), "100000 x 100000"),
        (b"P5 4000000000 4000000000 255\n", "4000000000 x 4000000000"),
        (b"P6 2 2 255\nabc", "3 bytes of pixels, not 12"),
        (b"P5 1 1 7\n\x08", "above the header's largest"),
        (b"P2\n2 1\n9\n3 x", 'line 4: expected a sample from 0 to 9, found "x"'),
        (b"P2 0 1 9", "expected a width"),
    ],
)
def test_bad_pictures_are_refused_and_the_output_is_kept(tmp_path, contents, words):
    (tmp_path / "in").write_bytes(contents)
    (tmp_path / "out.png").write_text("precious")
    result = run("sobel", "in", "-o", "out.png")
    assert result.returncode == 1
    assert result.stderr.startswith("error: in: ") and words in result.stderr
    assert (tmp_path / "out.png").read_text() == "precious"


@pytest.mark.parametrize(
    ("name", "options"),
    [("in.png", {}), ("in.jpg", {}), ("in.jpg", {"progressive": True}), ("in.ppm", {})],
)
def test_damaged_files_never_crash_and_short_ones_are_refused(tmp_path, name, options):
    scene().convert("RGB").save(name, **options)
    whole, rng = (tmp_path / name).read_bytes(), np.random.default_rng(1)
    for length in range(5, len(whole) - 40, len(whole) // 20):
        (tmp_path / name).write_bytes(whole[:length])
        assert run("sobel", name, "-o", "out.png").returncode == 1, length
    for _ in range(40):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] ^= 1 << int(rng.integers(8))
        (tmp_path / name).write_bytes(damaged)
        assert run("sobel", name, "-o", "out.png").returncode in (0, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["-o", "out.gif"], "must end in .png"),
        (["-o", "missing/out.png"], "cannot write missing/out.png"),
        (["-o", "out.png", "--machine", "e16"], "this needs epu"),
        (["-o", "out.png", "--max-cycles", "100"], "--max-cycles 100"),
        (["-o", "out.png", "--set", "core.register_words=2"], "out of registers"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, words):
    scene().save("in.png")
    result = run("sobel", "in.png", *options)
    assert result.returncode == 1 and words in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.png"]
