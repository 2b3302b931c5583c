"""Each GAN against its own losses. No update is applied, so all of a step's losses come from the same weights."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from toys import SwappingViews, close, make_batch, make_run

from semisup.augment.mixing import Mix
from semisup.base.processes import Processes
from semisup.losses.adversarial import labeling_loss, marginal_entropy, partly_real_loss
from semisup.losses.targets import jensen_shannon
from semisup.methods.gan.ali import ALI, ALIStage
from semisup.methods.gan.augmented_bigan import AugmentedBiGAN, BottleneckStage, PairsStage, TangentStage
from semisup.methods.gan.bigan import BiGAN, BiGANStage
from semisup.methods.gan.catgan import CatGAN, CatGANStage
from semisup.methods.gan.ccgan import CCGAN, CCGANStage
from semisup.methods.gan.ct_gan import CTGAN, CTGANStage
from semisup.methods.gan.enhanced_tgan import ClassMeans, EnhancedTGAN, EnhancedTGANStage
from semisup.methods.gan.good_bad_gan import GoodBadGAN, GoodBadGANStage, KernelDensity, pull_away
from semisup.methods.gan.localized_gan import LocalizedGAN, LocalizedGANStage
from semisup.methods.gan.margin_gan import MarginGAN, MarginGANStage, inverse_cross_entropy
from semisup.methods.gan.r3_cgan import R3CGAN, R3CGANStage
from semisup.methods.gan.semi_supervised_gan import SemiSupervisedGAN, SemiSupervisedGANStage
from semisup.methods.gan.structured_gan import StructuredGAN, StructuredGANStage
from semisup.methods.gan.triangle_gan import TriangleGAN, TriangleGANStage
from semisup.methods.gan.triple_gan import TripleGAN, TripleGANStage
from semisup.networks.readers import gaussian, tamed

PLAIN = {"augment": "none", "hidden": 8, "latent": 2, "dropout": 0}
JOINT = PLAIN | {"ramp": 0}
NOISE = torch.tensor([[1.0, 0], [0, 1], [-1, 2], [2, -1]])


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return make_batch(torch.randn(2, 6), [0, 2], 3 * torch.randn(4, 6))


@pytest.fixture
def twice(batch):
    """For a game that draws other rows for the generator's update."""
    return make_batch(batch.labeled, batch.targets, batch.unlabeled.repeat(2, 1))


@pytest.fixture
def pictures():
    torch.manual_seed(0)
    images = torch.rand(6, 1, 6, 8)
    return make_run(images, [0, 1, 2, -1, -1, -1]), make_batch(images[:2], [0, 1], images[2:])


def fixed(stage):
    """With known noise, generated rows that do not depend on each other, and noiseless discriminators."""
    stage.noise = lambda count: NOISE[:count]
    stage.players.eval()
    return stage


def losses(stage, batch, progress=0.9):
    return {update.optimizer: update.loss for update in stage.step(batch, progress)}


def real(odds):
    return -odds.sigmoid().log().mean()


def fake(odds):
    return -(1 - odds.sigmoid()).log().mean()


def entropy(scores):
    return -(scores.softmax(-1) * scores.log_softmax(-1)).sum(-1).mean()


def supervised(stage, batch):
    return F.cross_entropy(stage.net(batch.labeled), batch.targets)


def rejection(stage, batch, generated):
    """Improved GAN's loss for the discriminator."""
    odds = [stage.net(rows).logsumexp(-1) for rows in (batch.unlabeled, generated)]
    return supervised(stage, batch) + stage.weight_at(1) * (real(odds[0]) + fake(odds[1])) / 2


def matching(features, first, second):
    return (features(first).mean(0) - features(second).mean(0)).square().mean()


def reaches(loss, module):
    gradients = torch.autograd.grad(loss, list(module.parameters()), retain_graph=True, allow_unused=True)
    return any(gradient is not None and gradient.any() for gradient in gradients)


def test_catgan_prefers_sure_and_balanced_predictions():
    stage, sure = CatGANStage(make_run(), CatGAN(**JOINT)), 50 * torch.eye(3)
    close(stage.confusion(sure), -math.log(3))
    close(stage.confusion(sure[[0, 0, 0]]), 0)
    close(marginal_entropy(sure[[0, 0, 0, 1], :2], torch.tensor([0.75, 0.25])), math.log(2))


def test_catgan_plays_with_entropies_and_no_fake_class(batch, twice):
    stage = fixed(CatGANStage(make_run(), CatGAN(**JOINT, weight=3, fake_weight=1)))
    found, unlabeled, generated = losses(stage, twice), stage.net(batch.unlabeled), stage.net(stage.generator(NOISE))
    spread = [entropy(scores.softmax(-1).mean(0).log()) for scores in (unlabeled, generated)]
    close(found["discriminator"], supervised(stage, batch) + 3 * (entropy(unlabeled) - spread[0] - entropy(generated)))
    close(found["generator"], entropy(generated) - spread[1])


def test_ccgan_fills_only_the_hole_and_cannot_see_into_it(pictures):
    run, batch = pictures
    stage, images, hole = fixed(CCGANStage(run, CCGAN(**JOINT))), batch.unlabeled, torch.zeros(4, 1, 6, 8)
    hole[:, :, 1:4, 2:6] = 1
    filled, drawn = stage.fill(images, hole)
    assert torch.equal(filled[hole == 0], images[hole == 0])
    assert torch.equal(stage.fill(images + hole, hole)[0], filled)
    assert torch.equal(torch.autograd.grad(filled.sum(), drawn)[0], hole)


@pytest.mark.parametrize("whole", [False, True])
def test_ccgan_judges_filled_images_with_a_second_head(pictures, whole):
    run, batch = pictures
    stage, made = CCGANStage(run, CCGAN(**JOINT, weight=3, whole=whole)), torch.rand(2, 4, 1, 6, 8)
    stage.fill = lambda images, hole: tuple(made)
    found = losses(stage, batch)
    intact, fakes = (stage.real(stage.net.features(x)) for x in (batch.unlabeled, made[: 1 + whole].flatten(0, 1)))
    close(
        found["discriminator"], supervised(stage, batch) + 3 * (0.9 * real(intact) + 0.1 * fake(intact) + fake(fakes))
    )
    close(found["generator"], real(fakes))


def test_semi_supervised_gan_has_a_free_fake_score_which_predictions_leave_out(batch, twice):
    run = make_run()
    stage = fixed(SemiSupervisedGANStage(run, SemiSupervisedGAN(**JOINT, weight=2)))
    nn.init.constant_(stage.fake.bias, 2)
    found = losses(stage, twice)
    labeled, unlabeled, generated = (
        torch.cat([stage.net(rows), stage.fake(stage.net.features(rows))], 1).softmax(-1)
        for rows in (batch.labeled, batch.unlabeled, stage.generator(NOISE))
    )
    game = -generated[:, 3].log().mean() - (1 - unlabeled[:, 3]).log().mean()
    close(found["discriminator"], F.nll_loss(labeled.log(), batch.targets) + game)
    close(found["generator"], -(1 - generated[:, 3]).log().mean())
    assert stage.predictor().scores(run.data.rows).shape == (90, 3)


def test_good_bad_gan_adds_entropy_for_the_discriminator_and_three_terms_for_the_generator(batch, twice):
    method = GoodBadGAN(**JOINT, entropy_weight=2, density_weight=3, pull_weight=5, inference_weight=7)
    stage = fixed(GoodBadGANStage(make_run(), method))
    stage.density.threshold = -100
    found, generated = losses(stage, twice), stage.generator(NOISE)
    close(found["discriminator"], rejection(stage, batch, generated) + 2 * entropy(stage.net(batch.unlabeled)))
    expected = matching(stage.net.features, batch.unlabeled, generated) + 3 * (stage.density(generated).mean() + 100)
    recovery = gaussian(stage.encoder(generated)).log_prob(NOISE).mean()
    close(found["generator"], expected + 5 * pull_away(stage.net.features(generated)) - 7 * recovery, 1e-3)


def test_good_bad_gan_pulls_alike_rows_apart_and_pushes_only_likely_ones_away():
    close(pull_away(torch.ones(3, 4)), 1)
    close(pull_away(2 * torch.eye(3)), 0)
    rows = make_run().data.rows
    density = KernelDensity(rows)
    near_and_far = torch.stack([rows.values[3:].view(-1, 3, 6)[:, 0].mean(0), torch.full((6,), 30.0)]).requires_grad_()
    (gradient,) = torch.autograd.grad(density.excess(near_and_far), near_and_far)
    assert not gradient[1].any()
    assert density(near_and_far - 0.01 * gradient)[0] < density(near_and_far)[0]


def flat_chart(stage, axes):
    stage.chart = lambda rows, steps: rows + steps @ axes * stage.scale.distance / 2**0.5


def test_localized_gan_wants_a_chart_through_the_row_with_orthonormal_axes(batch):
    stage = LocalizedGANStage(make_run(), LocalizedGAN(**JOINT))
    flat_chart(stage, torch.eye(6)[:2])
    close(torch.stack(stage.chart_penalties(batch.unlabeled)), [0, 0])
    flat_chart(stage, 2 * torch.eye(6)[:2])
    close(torch.stack(stage.chart_penalties(batch.unlabeled)), [0, 9 / 2], 1e-3)
    stage.chart = lambda rows, steps: (rows + stage.scale.distance).expand(len(steps), -1, -1)
    close(torch.stack(stage.chart_penalties(batch.unlabeled)), [6, 1 / 2])


def blind_to_first_two():
    layer = nn.Linear(6, 3)
    with torch.no_grad():
        layer.weight[:, :2] = 0
    return layer


def test_localized_gan_penalises_only_change_along_the_chart(batch):
    stage = LocalizedGANStage(make_run(network=blind_to_first_two()), LocalizedGAN(**JOINT))
    flat_chart(stage, torch.eye(6)[:2])
    assert stage.roughness(batch.unlabeled) == 0
    flat_chart(stage, torch.eye(6)[2:4])
    assert reaches(stage.roughness(batch.unlabeled), stage.net)


def test_localized_gan_rejects_rows_from_the_charts_and_keeps_their_labels(batch, twice):
    method = LocalizedGAN(**JOINT, manifold_weight=300, locality_weight=2, orthonormal_weight=5, reach=0.5)
    stage = fixed(LocalizedGANStage(make_run(), method))
    found = losses(stage, twice)
    near, kept = (stage.generator(stage.encoder(x) + NOISE[: len(x)] / 2) for x in (batch.unlabeled, batch.labeled))
    close(found["discriminator"], rejection(stage, batch, near) + 300 * stage.roughness(batch.unlabeled[:2]))
    locality, skew = stage.chart_penalties(batch.unlabeled[:2])
    expected = matching(stage.net.features, batch.unlabeled, near) + F.cross_entropy(stage.net(kept), batch.targets)
    close(found["generator"], expected + 2 * locality + 5 * skew)


@pytest.mark.parametrize("margin", [0, 0.3])
def test_ct_gan_compares_the_outputs_and_features_of_two_passes(batch, twice, margin):
    method = CTGAN(
        **JOINT, consistency_weight=7, feature_weight=2, margin=margin, second_view="strong", labeled_view="weak"
    )
    stage = fixed(CTGANStage(make_run(), method))
    stage.augment = SwappingViews()
    loss, rows = losses(stage, twice)["discriminator"], batch.unlabeled
    gaps = 7 * (stage.net(rows).softmax(-1) - stage.net(rows.flip(1)).softmax(-1)).square().mean(1)
    gaps += 2 * (stage.net.features(rows) - stage.net.features(rows.flip(1))).square().mean(1)
    close(loss, rejection(stage, batch, stage.generator(NOISE)) + (gaps - margin).relu().mean())
    assert torch.autograd.grad(loss, stage.augment.seen)[0].any()


@pytest.mark.parametrize("dropout", [0, 0.5])
def test_ct_gan_takes_its_noise_from_dropout(twice, dropout):
    update = next(CTGANStage(make_run(), CTGAN(**JOINT | {"dropout": dropout})).step(twice, 0.5))
    assert (update.figures["consistency"] > 1e-9) == bool(dropout)


def test_bigan_trains_its_encoder_on_the_real_pair_with_the_target_exchanged(batch):
    stage = fixed(BiGANStage(make_run(), BiGAN(**PLAIN)))
    found = losses(stage, batch)
    encoded = stage.discriminator(batch.unlabeled, stage.encode(batch.unlabeled))
    generated = stage.discriminator(stage.generator(NOISE), NOISE)
    close(found["discriminator"], real(encoded) + fake(generated))
    close(found["encoder"], fake(encoded))
    close(found["generator"], real(generated))
    assert reaches(found["encoder"], stage.net.body)


def test_a_code_keeps_its_direction_and_cannot_grow_without_end():
    close(tamed(torch.tensor([[0.01, -0.02], [3e3, 3e3]])), [[0.01, -0.02], [2, 2]])


def test_ali_draws_its_codes_and_classifies_pairs(batch, monkeypatch):
    stage = fixed(ALIStage(make_run(), ALI(**JOINT, weight=3)))
    first, second = losses(stage, batch)["generator"], losses(stage, batch)["generator"]
    assert first != second
    assert torch.autograd.grad(first, stage.coded.encoder.joint.last.bias)[0][2:].all()

    monkeypatch.setattr(torch.distributions.Normal, "rsample", lambda code: code.mean)
    found, generated = losses(stage, batch), stage.pairs(stage.generator(NOISE), NOISE).logsumexp(-1)
    known, encoded = stage.classify(batch.labeled), stage.classify(batch.unlabeled).logsumexp(-1)
    close(found["discriminator"], F.cross_entropy(known, batch.targets) + 3 * (real(encoded) + fake(generated)) / 2)
    close(found["generator"], fake(encoded) + real(generated))


def test_augmented_bigan_rejects_restored_rows_too_and_matches_features(batch):
    stage = fixed(PairsStage(make_run(), AugmentedBiGAN(**JOINT)))
    found, codes, judge = losses(stage, batch), stage.encoder(batch.unlabeled), stage.discriminator
    encoded, generated = (batch.unlabeled, codes), (stage.generator(NOISE), NOISE)
    fakes = fake(judge(*generated)) + fake(judge(stage.generator(codes), codes))
    close(found["discriminator"], real(judge(*encoded)) + fakes / 2)
    close(found["generator"], matching(lambda pair: judge.features(*pair), encoded, generated))
    assert reaches(found["generator"], stage.encoder)


def test_augmented_bigan_fits_a_bottleneck_that_loses_nothing_of_the_decoded_row(batch):
    run, method = make_run(), AugmentedBiGAN(**JOINT)
    stage = BottleneckStage(run, method, PairsStage(run, method))
    assert losses(stage, batch)["main"] > 0
    stage.narrow = stage.wide = nn.Identity()
    assert losses(stage, batch)["main"] == 0


@pytest.mark.parametrize(("column", "changes"), [(0, False), (3, True)])
def test_augmented_bigan_penalises_change_along_the_encoders_gradient(batch, twice, column, changes):
    run, method = make_run(network=blind_to_first_two()), AugmentedBiGAN(**JOINT, tangent_weight=7, noise_weight=0)
    stage = fixed(TangentStage(run, method, lambda rows: 5 * rows[:, [column]]))
    close(stage.tangent(batch.unlabeled).abs(), torch.eye(6)[[column] * 4])
    update = next(stage.step(twice, 0.5))
    assert (update.figures["tangent_change"] > 0) == changes
    close(update.loss, rejection(stage, batch, stage.generator(NOISE)) + 7 * update.figures["tangent_change"])


def test_margin_gan_narrows_the_margin_that_its_generator_widens(batch):
    close(inverse_cross_entropy(torch.tensor([[0.7, 0.2, 0.1]]).log()), 1.204, 1e-3)
    close(inverse_cross_entropy(torch.tensor([[200.0, 0]])), 200)
    stage = fixed(MarginGANStage(make_run(), MarginGAN(**JOINT, weight=3, fake_weight=2)))
    found, generated, judge = losses(stage, batch), stage.generator(NOISE), stage.discriminator
    on_real, on_fake = (stage.net(rows).softmax(-1).amax(1) for rows in (batch.unlabeled, generated[:2]))
    close(found["classifier"], supervised(stage, batch) - 3 * on_real.log().mean() - 2 * (1 - on_fake).log().mean())
    close(found["discriminator"], real(judge(batch.labeled)) + real(judge(batch.unlabeled)) + fake(judge(generated)))
    close(found["generator"], real(judge(generated)) - on_fake.log().mean())


CONDITIONAL = JOINT | {"weight": 7, "generated_weight": 2, "labeled_share": 0.25, "unlabeled_view": "strong"}


def played(stage, batch, progress=0.9):
    """What a conditional game's step worked with, and its losses."""
    stage.augment = SwappingViews()
    stage.views = "weak", "strong"
    now = fixed(stage).begin(batch, progress)
    stage.begin = lambda *_: now
    return now, losses(stage, batch, progress)


def odds(judge, pairs):
    return judge.of_every_class(pairs.rows)[range(len(pairs.rows)), pairs.labels]


def real_pairs(judge, now, guessed):
    return 0.25 * real(odds(judge, now.labeled)) + 0.75 * real(odds(judge, guessed))


def shared_terms(net, now):
    """The classifier's terms that every conditional game has, and its scores for the unlabelled rows."""
    scores, made = net(now.batch.unlabeled.flip(1)), now.generated[:2]
    consistency = F.mse_loss(scores.softmax(-1), net(now.batch.unlabeled).softmax(-1))
    loss = F.cross_entropy(net(now.batch.labeled), now.batch.targets) + 7 * consistency
    return loss + 2 * F.cross_entropy(net(made.rows), made.labels), scores


def fooling(judge, now, scores):
    return -(scores.softmax(-1) * F.logsigmoid(judge.of_every_class(now.batch.unlabeled))).sum(1).mean()


def test_the_classifier_moves_towards_the_class_that_the_discriminator_believes():
    scores = torch.zeros(1, 3, requires_grad=True)
    labeling_loss(scores, torch.tensor([[-3.0, 3.0, -3.0]])).backward()
    assert (scores.grad[0] < 0).tolist() == [False, True, False]


def test_triple_gan_has_one_discriminator_against_both_other_players(batch):
    method = TripleGAN(**CONDITIONAL, adversarial_weight=3, entropy_weight=5, balance_weight=11)
    stage = TripleGANStage(make_run(), method)
    (now, found), judge = played(stage, batch), stage.discriminator
    assert torch.equal(now.guessed.labels, stage.net(batch.unlabeled).argmax(1))
    fakes = fake(odds(judge, now.guessed[2:])) + fake(odds(judge, now.generated))
    close(found["discriminator"], real_pairs(judge, now, now.guessed[:2]) + fakes / 2)
    close(found["generator"], real(odds(judge, now.generated)) / 2)
    shared, scores = shared_terms(stage.net, now)
    balance = -scores.softmax(-1).mean(0).log().mean()
    close(found["classifier"], shared + 3 * fooling(judge, now, scores) + 5 * entropy(scores) + 11 * balance)
    assert not reaches(found["classifier"], stage.players)


def test_generated_pairs_teach_the_classifier_only_once_the_generator_has_had_time(batch):
    stage = TripleGANStage(make_run(), TripleGAN(**CONDITIONAL, generated_from=0.5))
    now, late = played(stage, batch)
    now.progress = 0.4
    made = now.generated[:2]
    close(
        late["classifier"] - losses(stage, batch)["classifier"], 2 * F.cross_entropy(stage.net(made.rows), made.labels)
    )


def test_enhanced_tgan_keeps_a_mean_for_each_class_and_a_symmetric_divergence():
    means = ClassMeans(3, 1, Processes())
    close(means(torch.tensor([[1.0], [3.0], [8.0]]), torch.tensor([0, 0, 1])), [[2], [8], [0]])
    close(means(torch.tensor([[5.0]]), torch.tensor([0])), [[(0.7 * 4 + 5) / (0.7 * 2 + 1)], [8], [0]])
    first, second = torch.tensor([[50.0, 0]]), torch.tensor([[0, 50.0]])
    close(jensen_shannon(first, second), math.log(2))
    close(jensen_shannon(first, first + 1), 0)


@pytest.mark.parametrize("labels", [[0, 1], [1, 0]])
def test_enhanced_tgan_matches_features_within_each_class(batch, labels):
    method = EnhancedTGAN(**CONDITIONAL, matching_weight=3, semantic_weight=5)
    stage = fixed(EnhancedTGANStage(make_run(), method))
    now = stage.begin(batch, 0.9)
    now.guessed.labels[:2], now.generated.labels[:2] = torch.tensor([0, 1]), torch.tensor(labels)
    now.generated.rows = batch.unlabeled  # so the features agree as a whole
    features = stage.net.features(batch.unlabeled[:2])
    expected = real(odds(stage.discriminator, now.generated)) / 2 + (features - features[labels]).square().mean(1).sum()
    close(stage.generator_loss(now), expected + 5 * F.cross_entropy(stage.net.head(features), torch.tensor(labels)))


def test_enhanced_tgan_trains_two_classifiers_to_agree(batch):
    off = {"adversarial_weight": 0, "entropy_weight": 0, "balance_weight": 0}
    stage = EnhancedTGANStage(make_run(), EnhancedTGAN(**CONDITIONAL, **off, agreement_weight=30))
    now, found = played(stage, batch)
    (first, p), (second, q) = shared_terms(stage.net, now), shared_terms(stage.second, now)
    middle = ((p.softmax(-1) + q.softmax(-1)) / 2).log()
    divergence = sum(F.kl_div(middle, own.softmax(-1), reduction="batchmean") for own in (p, q)) / 2
    assert divergence > 1e-3
    close(found["classifier"], first + second + 30 * divergence)


def test_triangle_gan_sets_generator_and_classifier_opposite_targets_on_its_second_discriminator(batch):
    stage = TriangleGANStage(make_run(), TriangleGAN(**CONDITIONAL, adversarial_weight=3))
    (now, found), first, second = played(stage, batch), stage.discriminator, stage.second
    fakes = fake(odds(first, now.guessed[2:])) + fake(odds(first, now.generated))
    close(found["discriminator"], real_pairs(first, now, now.guessed[:2]) + fakes)
    close(found["second_discriminator"], real(odds(second, now.generated)) + fake(odds(second, now.guessed)))
    close(found["generator"], real(odds(first, now.generated)) + fake(odds(second, now.generated)))
    shared, scores = shared_terms(stage.net, now)
    close(found["classifier"], shared + 3 * (fooling(first, now, scores) + fooling(second, now, scores)))


def test_structured_gan_recovers_class_and_noise_and_spares_its_classifier_the_game(batch):
    stage = StructuredGANStage(make_run(), StructuredGAN(**CONDITIONAL, recovery_weight=3))
    (now, found), judge = played(stage, batch), stage.discriminator
    made = now.generated
    encoded, generated = (
        stage.of_codes(batch.unlabeled, stage.encode(batch.unlabeled)),
        stage.of_codes(made.rows, NOISE),
    )
    of_noise, of_class = (
        F.mse_loss(stage.encode(made.rows), NOISE),
        F.cross_entropy(stage.net(made.rows[:2]), made.labels[:2]),
    )
    close(found["discriminator"], real_pairs(judge, now, now.guessed) + fake(odds(judge, made)))
    close(found["code_discriminator"], real(encoded) + fake(generated))
    close(found["encoder"], fake(encoded) + 3 * of_noise)
    close(found["generator"], real(odds(judge, made)) + real(generated) + 3 * (of_class + of_noise))
    close(found["classifier"], shared_terms(stage.net, now)[0])
    assert reaches(stage.class_recovery(now), stage.generator)
    assert reaches(stage.noise_recovery(made.rows, NOISE), stage.generator)


def test_a_partly_real_image_is_best_judged_by_its_share():
    at_share = torch.tensor([[0.3]]).logit().requires_grad_()
    partly_real_loss(at_share, torch.tensor([0.3])).backward()
    close(at_share.grad, [[0]])


def test_r3_cgan_adds_patched_images_to_triangle_gan(pictures):
    run, batch = pictures
    stage, patch = R3CGANStage(run, R3CGAN(**CONDITIONAL, mix_weight=3, patch_weight=5)), torch.zeros(2, 1, 6, 8)
    patch[..., :2] = 1
    stage.cut = lambda images: Mix(torch.tensor([1, 0]), torch.full((2,), 0.75), patch)
    now, found = played(stage, batch)

    def patched(images, others):
        return torch.cat([others[..., :2], images[..., 2:]], -1)

    some = now.guessed[:2]
    between = stage.discriminator(patched(some.rows, stage.generate_for(some.labels, NOISE[:2]).rows), some.labels)
    extra = 0.75 * real(between) + 0.25 * fake(between)
    close(found["discriminator"], TriangleGANStage.first_loss(stage, now) + 5 * extra)
    assert not reaches(found["discriminator"], stage.generator)

    known, unknown = (stage.net(patched(images, images.flip(0))) for images in (batch.labeled, some.rows))
    extra = 0.75 * F.cross_entropy(known, batch.targets) + 0.25 * F.cross_entropy(known, batch.targets.flip(0))
    extra += 7 * F.mse_loss(unknown.softmax(-1), 0.75 * now.guess[:2] + 0.25 * now.guess[:2].flip(0))
    close(found["classifier"], TriangleGANStage.classifier_loss(stage, now, stage.net)[0] + 3 * extra)
