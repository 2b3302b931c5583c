import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageFilter
from torchvision import transforms
from torchvision.transforms.autoaugment import _apply_op
from toys import SwappingViews, close, make_run, toy

import semisup
from semisup import methods
from semisup.augment import color
from semisup.augment.autoaugment import OPERATIONS, AutoAugment
from semisup.augment.choice import choose_views
from semisup.augment.ctaugment import CTAugment
from semisup.augment.mixing import Mix
from semisup.augment.occlusion import grid_mask, hide_and_seek, random_erasing
from semisup.augment.rewritten import Rewritten
from semisup.augment.words import replace_dull_words, replacement_chances
from semisup.base.clock import Clock
from semisup.base.placement import Placement
from semisup.data.rows import Rows
from semisup.engine.loop import Loop
from semisup.methods.supervised import SupervisedStage
from semisup.networks.pretrained.translation import Translator
from semisup.testing.checks import Case, killed_and_resumed_equals_unbroken

FOR_IMAGES = ["autoaugment", "autoaugment-svhn", "autoaugment-imagenet", "ctaugment", "simclr", "none+cutout"]
FOR_IMAGES += ["none+erasing", "none+hide-and-seek", "none+gridmask", "distort+gridmask"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("augment", FOR_IMAGES)
@pytest.mark.parametrize("shape", [(3, 12, 16), (1, 5, 4)])
def test_each_image_gets_its_own_draw_and_the_input_stays(augment, shape):
    images = torch.rand(1, *shape).repeat(64, 1, 1, 1)
    before, strong = images.clone(), choose_views(Rows(images, "pixels"), augment).strong(images)
    assert torch.equal(images, before)
    assert strong.shape == images.shape
    assert -1e-6 <= strong.min() <= strong.max() <= 1 + 1e-6
    assert len(strong.unique(dim=0)) > 8


@pytest.mark.parametrize("policy", ["cifar10", "svhn", "imagenet"])
def test_autoaugments_colour_operations_are_torchvisions(policy):
    reference, image = transforms.AutoAugment(transforms.AutoAugmentPolicy(policy)), torch.rand(3, 32, 32)
    image, space = (255 * image).byte(), reference._augmentation_space(10, (32, 32))
    table = AutoAugment(policy).table.flatten(0, 1).tolist()
    published = [operation for pair in reference.policies for operation in pair]
    assert len(table) == 50
    for (name, chance, number), (choice, own_chance, level, signed) in zip(published, table, strict=True):
        assert (OPERATIONS.names[int(choice)].replace("_", ""), bool(signed)) == (name.lower(), space[name][1])
        close(own_chance, chance)
        if choice < len(OPERATIONS.given):
            expected = _apply_op(image, name, 0.0 if number is None else float(space[name][0][number]), None, None)
            level = torch.tensor([(1 + level) / 2 if signed else level])
            gaps = 255 * OPERATIONS.apply(image[None] / 255, torch.tensor([int(choice)]), level)[0] - expected
            assert (gaps.abs() > 2.5).float().mean() < 0.01, name


def test_blur_is_pillows_and_a_third_of_a_hue_turn_swaps_the_channels():
    pixels = torch.randint(256, (9, 9), dtype=torch.uint8)
    expected = np.array(Image.fromarray(pixels.numpy()).filter(ImageFilter.BLUR))
    close(255 * color.blur(pixels[None, None] / 255)[0, 0, 2:-2, 2:-2], expected[2:-2, 2:-2], 0.51)
    images = torch.rand(1, 3, 2, 2)
    close(color.hue(images, torch.tensor(1 / 3)), images.roll(1, 1))


def test_ctaugment_rejects_a_failing_bin_after_23_updates_and_still_probes_it():
    policy, failing = CTAugment(), torch.tensor([[17 * 3 + 5]])
    for _ in range(22):
        policy.learn(failing, torch.zeros(1))
    assert policy.chances()[3, 5] > 0
    policy.learn(failing, torch.zeros(1))
    assert policy.chances()[3, 5] == 0
    assert policy.chances().count_nonzero() == 18 * 17 + 8 - 1
    assert failing in policy.probe(torch.rand(2000, 1, 4, 4))[1]


def test_ctaugment_learns_during_training_and_resumes():
    run = make_run(torch.rand(12, 3, 8, 8), np.arange(12) % 3)
    stage = SupervisedStage(run, methods.Supervised(augment="ctaugment"))
    run.fit("stage", stage)
    assert (stage.learned_augment.weights < 1).sum() > 40
    killed_and_resumed_equals_unbroken(Case(methods.FixMatch(augment="ctaugment+cutmix", threshold=0), "images"))


def test_occlusions_cover_what_their_papers_say():
    images = torch.full((600, 1, 32, 32), 2.0)
    erased = (random_erasing(images) != 2)[:, 0]
    assert torch.equal(erased, erased.any(2)[:, :, None] & erased.any(1)[:, None, :])
    areas = erased.float().mean((1, 2))
    close((areas > 0).float().mean(), 0.5, 0.06)
    assert 0.01 < areas[areas > 0].min() < areas.max() < 0.43
    hidden = (hide_and_seek(images := torch.rand(600, 1, 32, 32)) != images).float()
    assert set(F.avg_pool2d(hidden, 8).unique().tolist()) == {0, 1}
    close(hidden.mean(), 0.5, 0.03)
    close((grid_mask(images) != images).float().mean(), 0.4**2, 0.02)


def test_a_mixed_view_is_half_strong_and_is_what_labels_are_learnt_from():
    close(SwappingViews()("mixed", torch.eye(2)[[0, 0, 0]]), torch.eye(2)[[1, 0, 1]])
    assert methods.VAT().labeled_view == methods.MeanTeacher().student_view == "mixed"


def test_cutmix_targets_are_the_true_areas_and_owners_follow_them():
    images = torch.arange(3000.0).view(-1, 1, 1, 1).expand(-1, 1, 8, 8)
    mix = Mix.draw(images, 1.0, cut=True)
    mixed = mix.rows(images)
    assert ((mixed == images) | (mixed == images[mix.partner])).all()
    close(mixed.mean((1, 2, 3)), mix.targets(torch.arange(3000.0)), 1e-3)
    close((mix.owners() == torch.arange(3000)).float().mean(), mix.kept.mean(), 0.03)


def test_cutmix_reaches_a_method_that_does_not_mix():
    run = make_run((torch.arange(12.0) % 3).view(-1, 1, 1, 1).repeat(1, 1, 8, 8), np.arange(12) % 3, batch_size=200)
    stage = SupervisedStage(run, methods.Supervised(augment="cutmix"))
    batch = stage.draw(Loop("key", stage, 1).sampler)
    shown = (batch.labeled == batch.targets.view(-1, 1, 1, 1)).float().mean((1, 2, 3))
    assert 0 < shown.min() < 0.5 < shown.mean() < 1


@pytest.mark.parametrize(
    ("augment", "kind", "message"),
    [
        ("gridmsk", "images", "Did you mean 'gridmask'"),
        ("ctaugment+distort", "images", "one policy"),
        ("cutmix", "tables", "needs images"),
        ("tfidf-replacement", "tables", "needs text"),
        ("back-translation", "text", "two models"),
        (lambda batch: batch[:, :2], "tables", "shape"),
        (lambda texts: texts[0], "text", "list of as many"),
    ],
)
def test_an_augmentation_that_cannot_work_says_why(augment, kind, message):
    with pytest.raises(ValueError, match=message):
        Case(methods.UDA(augment=augment), kind).fit()


@pytest.mark.parametrize("kind", ["tables", "images", "text"])
def test_a_users_function_is_the_strong_view(kind, tmp_path):
    def other_class(rows):
        return rows[1:] + rows[:1] if kind == "text" else rows.copy_(rows.roll(1 if kind == "images" else 2, 1))

    model = Case(methods.Supervised(augment=other_class, views="strong"), kind).fit(steps=60)
    X, _, truth = toy(kind)
    assert model.score(X, truth) < 0.2
    model.save(tmp_path)
    assert semisup.load(tmp_path).score(X, truth) == model.score(X, truth)


def test_tfidf_replacement_spares_keywords_and_punctuation():
    close(replacement_chances(np.array([3.0, 2, 0, 3])), [0, 0.7, 1, 0])
    texts = [f"The cat, and the key{row}!" for row in range(50)] + ["", "one"]
    replaced = replace_dull_words(texts, np.random.default_rng(0))
    assert all(text.endswith(f" key{row}!") and text.count(",") == 1 for row, text in enumerate(replaced[:50]))
    assert sum(before != after for before, after in zip(texts, replaced, strict=True)) > 45
    assert replaced[50:] == ["", "one"]


def test_rewritten_rows_are_found_by_content_and_fitted_to_the_width():
    tokens = torch.tensor([[1, 2, 3], [3, 2, 1]])
    copies = [Rows(torch.tensor([[7, 7], [8, 8]]), "tokens"), Rows(torch.tensor([[5] * 4, [6] * 4]), "tokens")]
    swapped = Rewritten(Rows(tokens, "tokens"), copies)(torch.tensor([[3, 2, 1]] * 30 + [[9, 9, 9]]))
    assert swapped.unique(dim=0).tolist() == [[6, 6, 6], [8, 8, -1], [9, 9, 9]]


@pytest.fixture(scope="module")
def translator(tmp_path_factory, text_encoder):
    """A folder with a tiny, untrained T5."""
    from transformers import AutoTokenizer, T5Config, T5ForConditionalGeneration

    folder, tokenizer = tmp_path_factory.mktemp("t5"), AutoTokenizer.from_pretrained(text_encoder)
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "vocab_size": len(tokenizer)}
    T5ForConditionalGeneration(T5Config(decoder_start_token_id=5, eos_token_id=3, **sizes)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def test_back_translation_changes_training_and_is_cached(translator, monkeypatch):
    case = Case(methods.UDA(augment="back-translation", translators=f"{translator},{translator}", threshold=0), "text")
    first = case.fit().label_distributions_
    monkeypatch.delattr(Translator, "_generate")
    np.testing.assert_array_equal(case.fit().label_distributions_, first)
    assert not np.allclose(Case(methods.UDA(augment="none", threshold=0), "text").fit().label_distributions_, first)


def test_a_text_is_translated_sentence_by_sentence(translator, monkeypatch):
    monkeypatch.setattr(Translator, "_generate", lambda self, sentences, sample: [text.upper() for text in sentences])
    translated = Translator(translator, Placement(), Clock()).translate(["A long one. b? c", " ", "b?"])
    assert translated == ["A LONG ONE. B? C", "", "B?"]
