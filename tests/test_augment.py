import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from toys import arrows

from semisup import Classifier
from semisup.augment.choice import choose_views
from semisup.augment.columns import Donors
from semisup.augment.geometry import random_crop, shift_and_flip
from semisup.augment.mixing import Mix
from semisup.augment.occlusion import cutout
from semisup.augment.randaugment import OPERATIONS, randaugment
from semisup.augment.views import DrawingViews, PhotoViews, TableViews, TokenViews, WordCountViews
from semisup.data.rows import Rows

GREY = (128, 128, 128)


def sheared(image, x, y):
    # Pillow shears about the corner; ours keeps the centre in place.
    matrix = (1, x, -x * image.height / 2, y, 1, -y * image.width / 2)
    return image.transform(image.size, Image.Transform.AFFINE, matrix, fillcolor=GREY[: len(image.mode)])


def shifted(image, x, y):
    matrix = (1, 0, x * image.width, 0, 1, y * image.height)
    return image.transform(image.size, Image.Transform.AFFINE, matrix, fillcolor=GREY[: len(image.mode)])


PILLOW = {
    "identity": lambda image, level: image,
    "autocontrast": lambda image, level: ImageOps.autocontrast(image),
    "equalize": lambda image, level: ImageOps.equalize(image),
    "brightness": lambda image, level: ImageEnhance.Brightness(image).enhance(0.05 + 0.9 * level),
    "color": lambda image, level: ImageEnhance.Color(image).enhance(0.05 + 0.9 * level),
    "contrast": lambda image, level: ImageEnhance.Contrast(image).enhance(0.05 + 0.9 * level),
    "sharpness": lambda image, level: ImageEnhance.Sharpness(image).enhance(0.05 + 0.9 * level),
    "posterize": lambda image, level: ImageOps.posterize(image, int(4 + 5 * level)),
    "solarize": lambda image, level: ImageOps.solarize(image, 255 * level),
    "rotate": lambda image, level: image.rotate(60 * level - 30, fillcolor=GREY[: len(image.mode)]),
    "shear_x": lambda image, level: sheared(image, 0.6 * level - 0.3, 0),
    "shear_y": lambda image, level: sheared(image, 0, 0.6 * level - 0.3),
    "translate_x": lambda image, level: shifted(image, 0.6 * level - 0.3, 0),
    "translate_y": lambda image, level: shifted(image, 0, 0.6 * level - 0.3),
}


@pytest.mark.parametrize("channels", [1, 3])
def test_each_operation_matches_pillow_within_one_mixed_batch(channels):
    rng = np.random.default_rng(0)
    choices = rng.permutation(np.arange(len(OPERATIONS.names)).repeat(4))
    levels = rng.random(len(choices), dtype=np.float32)
    pixels = (20 + 200 * rng.random((len(choices), 30, 36, channels)) ** 2).astype(np.uint8)
    pixels[::7] = 77  # flat images have no contrast to stretch
    ours = OPERATIONS.apply(torch.tensor(pixels).permute(0, 3, 1, 2) / 255, torch.tensor(choices), torch.tensor(levels))
    for image, result, choice, level in zip(pixels, ours, choices, levels, strict=True):
        expected = PILLOW[OPERATIONS.names[choice]](Image.fromarray(image.squeeze()), float(level))
        gap = np.abs(255 * result.permute(1, 2, 0).numpy().squeeze() - np.asarray(expected))
        # Pillow rounds down to bytes, and a position exactly between two pixels may go either way.
        assert (gap > 1.5).mean() <= (0.005 if OPERATIONS.names[choice] in ("rotate", "shear_x", "shear_y") else 0), (
            OPERATIONS.names[choice]
        )


def test_shifts_match_reflected_padding_and_flips_match_a_mirror():
    images = torch.rand(2, 3, 6, 9)
    moved = shift_and_flip(images, torch.tensor([2, -1]), torch.tensor([-3, 0]), torch.tensor([False, True]))
    padded = np.pad(images, [(0, 0), (0, 0), (3, 3), (3, 3)], "reflect")
    np.testing.assert_array_equal(moved[0], padded[0, :, 1:7, 6:15])
    np.testing.assert_array_equal(moved[1], padded[1, :, 4:10, 3:12][..., ::-1])


@pytest.mark.parametrize("augment", [randaugment, cutout, lambda x: random_crop(x, 0.125), DrawingViews().strong])
def test_each_image_has_its_own_draw_and_the_input_is_untouched(augment):
    images = torch.rand(1, 3, 32, 32).repeat(64, 1, 1, 1)
    before, result = images.clone(), augment(images)
    assert torch.equal(images, before)
    assert len(result.flatten(1).unique(dim=0)) > 32
    assert result.min() >= -1e-6
    assert result.max() <= 1 + 1e-6


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 2, 5), (4, 8, 8), (3, 17, 40)])
@pytest.mark.parametrize("views", [PhotoViews(flip=True), DrawingViews(1.0, flip=True)])
def test_views_take_any_size(views, shape):
    images = torch.rand(60, *shape)
    for view in (views.weak(images), views.strong(images)):
        assert view.shape == images.shape
        assert view.isfinite().all()


def test_cutout_is_one_rectangle_of_at_most_half_the_side():
    for changed in cutout(torch.ones(50, 3, 8, 8)) != 1:
        rows, columns = changed[0].any(1), changed[0].any(0)
        assert 0 < rows.sum() <= 4
        assert 0 < columns.sum() <= 4
        assert torch.equal(changed, (rows[:, None] & columns).expand(3, 8, 8))


def test_mixup_gives_inputs_and_targets_the_same_weights_and_partners():
    mix = Mix.draw(torch.eye(40), 0.75, keep_larger=True)
    rows, targets = mix.rows(torch.eye(40).view(40, 1, 5, 8)), mix.targets(torch.eye(40))
    assert torch.equal(rows.flatten(1), targets)
    assert targets.diagonal().min() >= 0.5
    assert len(targets.diagonal().unique()) > 20
    torch.testing.assert_close(targets.sum(1), torch.ones(40))


def test_table_views_keep_one_hot_groups_whole():
    one_hot = torch.eye(4)[torch.randint(4, (500, 20))].flatten(1)
    views = TableViews(Donors(one_hot, torch.arange(20).repeat_interleave(4)))
    strong = views.strong(one_hot)
    assert torch.equal(views.weak(one_hot), one_hot)
    assert torch.equal(strong.view(500, 20, 4).sum(-1), torch.ones(500, 20))
    assert 0.04 < (strong != one_hot).view(500, 20, 4).any(-1).float().mean() < 0.4


def test_text_views_hide_words_and_add_none():
    counts = (torch.rand(50, 100) < 0.2).float()
    strong = WordCountViews().strong(counts)
    assert not strong[counts == 0].any()
    assert 0.3 < (strong > 0).sum() / counts.sum() < 0.7
    tokens = torch.tensor([[2, 7, 8, 9, -1, -1]]).repeat(200, 1)
    hidden = TokenViews(mask_token=4).strong(tokens)
    assert (hidden != tokens).any(0).tolist() == [False, True, True, True, False, False]
    assert set(hidden[hidden != tokens].tolist()) == {4}


def test_grey_shapes_on_a_plain_ground_are_distorted_and_photos_get_randaugment():
    drawings = torch.ones(9, 1, 12, 12)
    drawings[:, :, 4:8, 4:8] = 0
    assert choose_views(Rows(drawings, "pixels")) == DrawingViews(ground=1.0)
    assert choose_views(Rows(torch.rand(9, 1, 12, 12), "pixels")) == PhotoViews()


@pytest.mark.parametrize("channels", [1, 3])
def test_arrows_survive_the_default_views(channels):
    images, truth = arrows(channels)
    model = Classifier("fixmatch", steps=150, batch_size=16, random_state=0).fit(
        images, np.where(np.arange(200) < 20, truth, -1)
    )
    assert (model.transduction_ == truth).mean() >= 0.9
