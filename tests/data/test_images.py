import json
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import torch
from PIL import Image
from toys import toy

from semisup import Classifier, load
from semisup.data.decoding import decode, find_intensity_range


def decoded(image, path, **options):
    image.save(path, **options)
    return decode([path], slice(None), 8, 8, 3)[0].astype(int)


@pytest.mark.parametrize(
    ("mode", "color", "suffix", "expected"),
    [
        ("RGB", (200, 30, 30), "webp", (200, 30, 30)),
        ("L", 90, "bmp", (90, 90, 90)),
        ("1", 1, "png", (255, 255, 255)),
        ("P", (0, 0, 250), "gif", (0, 0, 250)),
        ("CMYK", (255, 0, 0, 0), "jpg", (0, 255, 255)),
        ("I;16", 257 * 100, "png", (100, 100, 100)),
        ("F", 0.4, "tiff", (102, 102, 102)),
        ("RGBA", (255, 0, 0, 0), "png", (128, 128, 128)),
        ("LA", (10, 255), "png", (10, 10, 10)),
    ],
)
def test_every_mode_keeps_its_colour(mode, color, suffix, expected, tmp_path):
    assert np.abs(decoded(Image.new(mode, (50, 31), color), tmp_path / f"a.{suffix}") - expected).max() <= 3


def test_exif_rotation_is_applied(tmp_path):
    upright = Image.fromarray(np.linspace(0, 255, 64, dtype=np.uint8)[:, None].repeat(48, 1))
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = decoded(upright.rotate(90, expand=True), tmp_path / "a.jpg", exif=exif)
    assert np.abs(sideways - decoded(upright, tmp_path / "b.png")).max() <= 4


def test_all_unreadable_images_are_named_before_training(tmp_path, monkeypatch):
    monkeypatch.delattr("semisup.engine.loop.Loop.advance")
    paths = [tmp_path / f"{name}.png" for name in ("good", "text", "cut", "gone")]
    Image.effect_noise((64, 64), 50).save(paths[0])
    paths[1].write_text("not an image")
    paths[2].write_bytes(paths[0].read_bytes()[:300])
    with pytest.raises(ValueError, match=r"(?s)text\.png.*cut\.png.*gone\.png") as error:
        Classifier("fixmatch").fit(paths, [0, 1, None, None])
    assert "good" not in str(error.value)


@pytest.fixture(scope="module")
def model():
    return Classifier("supervised", steps=40, precision="float32", random_state=0).fit(*toy("images")[:2])


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.transpose(0, 3, 1, 2),
        lambda X: torch.tensor(X).permute(0, 3, 1, 2) / 255,
        lambda X: X.astype(float),
        lambda X: np.pad(X, [(0, 0), (0, 0), (0, 0), (0, 1)], constant_values=255),
        lambda X: [Image.fromarray(image) for image in X],
        list,
    ],
)
def test_the_same_images_in_another_form_get_the_same_prediction(model, convert):
    X = toy("images", seed=1)[0]
    np.testing.assert_allclose(model.predict_proba(convert(X)), model.predict_proba(X), atol=2e-3)


def test_a_model_trained_on_floats_reads_bytes():
    X, y, _ = toy("images")
    model = Classifier("supervised", steps=40, precision="float32", random_state=0).fit(X / 255, y)
    np.testing.assert_allclose(model.predict_proba(X), model.predict_proba(X / 255), atol=2e-3)


def test_files_of_any_size_train_and_are_decoded_once(tmp_path, monkeypatch):
    X, y, truth = toy("images", rows=30)
    paths = [tmp_path / f"{row}.png" for row in range(30)]
    for row, path in enumerate(paths):
        Image.fromarray(X[row]).resize((10 + row, 30 - row // 2)).save(path)
    resize, calls = Image.Image.resize, []
    monkeypatch.setattr(Image.Image, "resize", lambda *args, **kwargs: (calls.append(1), resize(*args, **kwargs))[1])
    model = Classifier("supervised", steps=40, random_state=0).fit(paths, y)
    assert len(calls) == 30
    assert model.score(X, truth) > 0.9
    with pytest.raises(ValueError, match="trained on images, but was given text"):
        model.predict(["hello"])


def test_a_heic_photo_is_read_and_a_damaged_one_is_named(tmp_path):
    pillow_heif.from_pillow(Image.new("RGB", (64, 48), (200, 30, 30))).save(tmp_path / "a.HEIC", quality=95)
    np.testing.assert_allclose(decode([tmp_path / "a.HEIC"], slice(None), 8, 8, 3)[0, 4, 4], (200, 30, 30), atol=5)
    (tmp_path / "b.heic").write_bytes(b"no image")
    with pytest.raises(ValueError, match=r"b\.heic"):
        decode([tmp_path / "b.heic"], slice(None), 8, 8, 3)


def test_the_decoder_is_chosen_by_content(tmp_path, monkeypatch):
    image = Image.new("RGB", (64, 48), (200, 30, 30))
    paths = [tmp_path / name for name in ("jpeg.heic", "avif.heif", "heic.jpg")]
    image.save(paths[0], "JPEG")
    image.save(paths[1], "AVIF")
    pillow_heif.from_pillow(image).save(paths[2], quality=95)
    np.testing.assert_allclose(decode(paths, slice(None), 8, 8, 3)[:, 4, 4], [(200, 30, 30)] * 3, atol=5)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert len(decode(paths, slice(2), 8, 8, 3)) == 2
    with pytest.raises(ValueError, match=r"^Reading the HEIC image .*heic\.jpg.*\[heic\]"):
        decode(paths, slice(None), 8, 8, 3)


def write_16_bit_color_png(path, array):
    """Pillow cannot write these."""
    header = struct.pack(">IIBBBBB", array.shape[1], array.shape[0], 16, {3: 2, 4: 6}[array.shape[2]], 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in array))
    chunks = [b"IHDR" + header, b"IDAT" + data, b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def write_images(directory, arrays, suffix):
    paths = [directory / f"{index}.{suffix}" for index in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        write_16_bit_color_png(path, array) if array.ndim == 3 else Image.fromarray(array).save(path)
    return paths


@pytest.mark.parametrize(
    ("dtype", "offset", "suffix", "shape"),
    [
        (np.uint16, 29_450, "png", (8, 8)),
        (np.uint16, 29_450, "png", (8, 8, 3)),
        (np.uint16, 0, "tif", (8, 8)),
        (np.int32, -1000, "tif", (8, 8)),
        (np.float32, 60_000, "tif", (8, 8)),
    ],
)
def test_a_narrow_range_is_stretched_over_the_data_set_and_saved(dtype, offset, suffix, shape, tmp_path):
    # Only brightness tells the classes apart, so stretching each image by itself would fail too.
    labels = np.arange(40) % 2
    noise = np.random.default_rng(0).integers(0, 60, (40, *shape))
    arrays = (offset + noise + 60 * labels.reshape(-1, *[1] * len(shape))).astype(dtype)
    paths = write_images(tmp_path, arrays, suffix)
    assert find_intensity_range(paths) == (offset, offset + 119)
    classifier = Classifier("supervised", network="linear", steps=40, precision="float32", random_state=0)
    classifier.fit(paths[:30], labels[:30]).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert [loaded.predict([path])[0] for path in paths[30:]] == labels[30:].tolist()
    np.testing.assert_allclose(loaded.predict_proba(arrays), loaded.predict_proba(paths), atol=0.02)
    if offset > 0:
        assert classifier.fit(arrays[:30], labels[:30]).score(paths[30:], labels[30:]) == 1


def test_hot_pixels_do_not_set_the_range(tmp_path):
    arrays = np.random.default_rng(0).integers(29_450, 29_570, (10, 32, 32)).astype(np.uint16)
    arrays[:, 0, :2] = 0, 65_535
    low, high = find_intensity_range(write_images(tmp_path, arrays, "png"))
    assert 29_300 < low <= 29_450 and 29_569 <= high < 29_700


def test_full_range_16_bit_images_equal_their_8_bit_copies(tmp_path):
    arrays = np.random.default_rng(0).integers(10, 250, (2, 8, 8, 4)).astype(np.uint16)
    arrays[..., 3] = 255
    paths = write_images(tmp_path, arrays * 257, "png")
    np.testing.assert_array_equal(decode(paths, slice(None), 8, 8, 4, find_intensity_range(paths)), arrays)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_exif_rotation_is_applied_once_to_16_bit_images(suffix, tmp_path):
    upright = np.arange(64, dtype=np.uint16).reshape(8, 8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / f"a.{suffix}", exif=exif)
    np.testing.assert_array_equal(
        decode([tmp_path / f"a.{suffix}"], slice(None), 8, 8, 1, (0, 255))[0, ..., 0], upright
    )


def test_a_format_1_model_keeps_the_nominal_16_bit_range():
    directory = Path(__file__).parent / "format_1_high_depth"
    sample = json.loads((directory / "sample.json").read_bytes())
    images = [Image.fromarray(array) for array in np.array(sample["X"], dtype=np.uint16)]
    np.testing.assert_allclose(load(directory).predict_proba(images), sample["probabilities"], atol=1e-5)
