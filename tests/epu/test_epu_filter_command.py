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


GAUSSIAN = {3: [1, 2, 1], 5: [1, 4, 6, 4, 1], 7: [2, 7, 14, 18, 14, 7, 2]}
SMOOTH = {3: [1, 2, 1], 5: [1, 4, 6, 4, 1], 7: [1, 6, 15, 20, 15, 6, 1]}
SLOPE = {3: [-1, 0, 1], 5: [-1, -2, 0, 2, 1], 7: [-1, -4, -5, 0, 5, 4, 1]}


def blur(samples, size=3):
    taps = np.outer(GAUSSIAN[size], GAUSSIAN[size])
    return ndimage.correlate(samples.astype(float), taps / taps.sum(), mode="mirror", axes=(0, 1))


def gradient(samples, size=3):
    taps = np.outer(SMOOTH[size], SLOPE[size])
    parts = (
        ndimage.correlate(samples, each, mode="mirror", axes=(0, 1)) for each in (taps, taps.T)
    )
    return np.sqrt(sum((part // 4 ** (size - 3)) ** 2 for part in parts))


@pytest.mark.parametrize("size", [3, 5, 7])
@pytest.mark.parametrize("suffix", ["png", "pgm"])
def test_16_bit_samples_are_kept(suffix, size):
    random = np.random.default_rng(size)
    # From faint noise to gradients beyond the range.
    samples = random.integers(0, 1 << 16, (40, 32)) >> np.arange(40)[:, None] // 4
    Image.fromarray(samples.astype(np.uint16)).save(f"in.{suffix}")
    for kind, expected in [
        ("median", median(samples, size)),
        ("gaussian", np.floor(blur(samples, size) + 0.5)),
        ("sobel", np.minimum(gradient(samples, size).astype(int), 65535)),
    ]:
        found = filtered(f"in.{suffix}", "--size", size, kind=kind, target=f"out.{suffix}")
        np.testing.assert_array_equal(found, expected, kind)


def over(ground, pixels):
    alpha = pixels[..., -1:] / 255
    return pixels[..., :-1] * alpha + ground * (1 - alpha)


@pytest.mark.parametrize("mode", ["LA", "RGBA"])
def test_pixels_count_by_their_alpha_and_hidden_colours_never_show(mode):
    pixels = np.array(scene().convert(mode))
    pixels[10:20, 10:30, -1], pixels[25:, :, -1] = 0, 255
    repainted = pixels.copy()
    repainted[10:20, 10:30, :-1] = 255
    Image.fromarray(pixels).save("in.png")
    Image.fromarray(repainted).save("repainted.png")
    found = {kind: filtered("in.png", kind=kind) for kind in ("gaussian", "median", "sobel")}
    for kind, picture in found.items():
        np.testing.assert_array_equal(filtered("repainted.png", kind=kind), picture)
    for ground in 0, 255:
        assert abs(over(ground, found["gaussian"]) - blur(over(ground, pixels))).max() < 1.1
    assert abs(over(0, found["median"]) - median(over(0, pixels))).max() < 0.6
    edges = np.maximum(gradient(over(0, pixels) * 256), gradient(over(255, pixels) * 256)) / 256
    assert abs(found["sobel"][..., :-1] - np.minimum(edges, 255)).max() < 0.6
    assert (found["sobel"][..., -1] == 255).all()


@pytest.mark.parametrize(("target", "error"), [("out.ppm", 0.6), ("out.jpg", 12)])
def test_a_format_without_alpha_gets_the_picture_over_white(target, error):
    scene().save("in.png")
    expected = over(255, filtered("in.png"))
    assert abs(filtered("in.png", target=target) - expected).max() < error


def test_exif_data_may_follow_the_pixels(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = scene().convert("L")
    image.save("in.png")
    whole = (tmp_path / "in.png").read_bytes()
    late = chunk(b"eXIf", exif.tobytes().removeprefix(b"Exif\0\0"))
    (tmp_path / "in.png").write_bytes(whole[:-12] + late + whole[-12:])
    np.testing.assert_array_equal(filtered("in.png"), median(np.rot90(image, -1)))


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


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def huge_png():
    header = struct.pack(">IIBBBBB", 100_000, 100_000, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header)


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
