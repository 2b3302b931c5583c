import math

import pytest
import torch
import torch.nn.functional as F
from toys import close, make_batch, make_run, toy, weights

from semisup import Classifier
from semisup.engine.loop import Loop
from semisup.losses.adversarial import fake_loss, feature_matching, real_loss
from semisup.methods import ImprovedGAN
from semisup.methods.gan.improved_gan import Closeness, ImprovedGANStage


def test_zero_scores_give_the_known_losses():
    assert real_loss(torch.zeros(2, 4)).item() == pytest.approx(math.log(1 + 1 / 4))
    assert fake_loss(torch.zeros(2, 4)).item() == pytest.approx(math.log(1 + 4))


def test_feature_matching_compares_means_not_rows():
    real = torch.tensor([[0.0, 2.0], [2.0, 0.0]])
    assert feature_matching(real, torch.ones(3, 2)) == 0
    assert feature_matching(real, torch.tensor([[1.0, 4.0]])) == 4.5


def test_the_updates_are_an_explicit_extra_class_and_then_feature_matching_on_a_second_batch():
    stage = ImprovedGANStage(make_run(), ImprovedGAN(augment="none", dropout=0, weight=3))
    generated = [torch.randn(4, 6), torch.randn(4, 6)]
    batches = iter(generated)
    stage.generate = lambda count: next(batches)
    batch = make_batch(torch.randn(2, 6), [0, 2], torch.randn(8, 6))
    discriminator, generator = stage.step(batch, 0.5)

    def fake_probability(rows):
        return F.pad(stage.net(rows), (0, 1)).softmax(-1)[:, -1]

    adversarial = (
        -(1 - fake_probability(batch.unlabeled[:4])).log().mean() - fake_probability(generated[0]).log().mean()
    )
    supervised = F.cross_entropy(stage.net(batch.labeled), batch.targets)
    torch.testing.assert_close(discriminator.loss, supervised + 3 * adversarial / 2)
    gap = stage.net.features(batch.unlabeled[4:]).mean(0) - stage.net.features(generated[1]).mean(0)
    torch.testing.assert_close(generator.loss, gap.square().mean())
    assert (discriminator.optimizer, generator.optimizer) == ("discriminator", "generator")


def stage_and_losses(**settings):
    """The same networks, rows and fakes for any settings."""
    torch.manual_seed(0)
    batch, generated = make_batch(torch.randn(2, 6), [0, 2], torch.randn(4, 6).repeat(2, 1)), torch.randn(4, 6)
    stage = ImprovedGANStage(make_run(), ImprovedGAN(augment="none", dropout=0, **settings))
    stage.generate = lambda count: generated
    return (
        stage,
        batch.unlabeled[:4],
        generated,
        lambda: torch.stack([update.loss for update in stage.step(batch, 0.5)]),
    )


def test_smoothing_lowers_the_target_of_real_rows_only():
    stage, real, _, smoothed = stage_and_losses(smoothing=0.2, weight=2)
    change = 0.2 * (fake_loss(stage.net(real)) - real_loss(stage.net(real)))
    close(smoothed() - stage_and_losses(weight=2)[-1](), [change.item(), 0])


def test_minibatch_features_tell_a_collapsed_batch_from_a_varied_one():
    closeness = Closeness(4)
    close(closeness(torch.ones(3, 4)), torch.ones(3, 32))
    close(closeness(1000 * torch.eye(4)), torch.zeros(4, 32))


def test_minibatch_features_give_the_fake_class_its_score():
    stage, real, generated, losses = stage_and_losses(minibatch_discrimination=True, feature_matching=False, weight=2)
    on_real, on_fake = (
        torch.cat([stage.net(rows), stage.closeness.score(stage.closeness(stage.net.features(rows)))], 1).softmax(-1)
        for rows in (real, generated)
    )
    supervised = stage_and_losses(weight=0)[-1]()[0]
    game = -(1 - on_real[:, -1]).log().mean() - on_fake[:, -1].log().mean()
    close(losses(), torch.stack([supervised + game, -(1 - on_fake[:, -1]).log().mean()]))


def test_each_player_is_drawn_to_the_mean_of_its_own_past():
    stage, _, _, losses = stage_and_losses(history_weight=3)
    del stage.generate
    loop, players = Loop("game", stage, 10), (stage.net, stage.generator)
    past = [[weights(player)] for player in players]
    for _ in range(2):
        loop.advance()
        for own, player in zip(past, players, strict=True):
            own.append(weights(player))
    stage.generate = lambda count: torch.zeros(count, 6)
    with_history, stage.method.history_weight = losses(), 0
    close(with_history - losses(), [3 * (own[-1] - sum(own) / 3).square().sum().item() for own in past])


@pytest.mark.parametrize("virtual", [False, True])
def test_with_virtual_batch_norm_a_generated_row_does_not_depend_on_its_batch(virtual):
    stage, noise = ImprovedGANStage(make_run(), ImprovedGAN(virtual_batch_norm=virtual, latent=2)), torch.randn(5, 2)
    stage.noise = lambda count: noise[:count]
    assert torch.allclose(stage.generate(5)[:2], stage.generate(2), atol=1e-5) == virtual


def test_all_techniques_train_together_and_leave_a_generator():
    X, y, truth = toy("tables")
    method = ImprovedGAN(minibatch_discrimination=True, history_weight=1e-3, smoothing=0.1, virtual_batch_norm=True)
    model = Classifier(method, steps=30, batch_size=8, random_state=0).fit(X, y)
    assert model.score(X, truth) > 0.9
    assert model.model_.predictor.generate(3).isfinite().all()
