"""Each VAE against its own bound."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.distributions import Normal
from toys import close, make_batch, make_run, toy, weights

from semisup.engine.loop import Loop
from semisup.methods.frozen import ProbeStage
from semisup.methods.vae.adgm import ADGM, AuxiliaryStage, AuxiliaryVAE
from semisup.methods.vae.bounds import CLASS_GAIN, divergence_from_standard, over_classes
from semisup.methods.vae.disentangled_vae import DisentangledStage, DisentangledVAE
from semisup.methods.vae.infinite_vae import (
    ExpertsStage,
    InfiniteVAE,
    MixtureStage,
    assignment_chances,
    component_fits,
    responsibilities,
)
from semisup.methods.vae.m1 import M1, EncodingStage, mean_layer
from semisup.methods.vae.m1_m2 import M1M2, StackedStage
from semisup.methods.vae.m2 import M2, M2Stage
from semisup.methods.vae.revae import ReVAE, ReVAEStage
from semisup.methods.vae.sdgm import SDGM, SkipVAE
from semisup.methods.vae.sdvae import SDVAE, SDVAEStage
from semisup.networks.readers import gaussian

PLAIN = {"augment": "none", "hidden": 8, "latent": 2}
JOINT = PLAIN | {"ramp": 0, "weight": 3, "alpha": 5}
EYE, LOG_3 = CLASS_GAIN * torch.eye(3), math.log(3)


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return make_batch(torch.randn(2, 6), [0, 2], torch.randn(4, 6))


@pytest.fixture
def one_deviation_up(monkeypatch):
    """Every Gaussian draw lies one deviation above its mean."""
    monkeypatch.setattr(Normal, "rsample", lambda q, shape=(): (q.loc + q.scale).expand(*shape, *q.loc.shape))


def drawn(code):
    return code.loc + code.scale


def kl(code, mean=0.0, deviation=1.0):
    ratio = code.scale / deviation
    return ((ratio**2 + ((code.loc - mean) / deviation) ** 2 - 1) / 2 - ratio.log()).sum(-1)


def m2_loss(bound, batch, labeled_scores, unlabeled_scores):
    """One row and one class at a time. `bound(position, row, class)` is L without the prior of the class."""
    known = sum(bound(i, batch.labeled[i : i + 1], k) + LOG_3 for i, k in enumerate(batch.targets)) / 2
    unknown = sum(
        q[k] * (bound(2 + i, batch.unlabeled[i : i + 1], k) + LOG_3 + q[k].log())
        for i, q in enumerate(unlabeled_scores.softmax(-1))
        for k in range(3)
    )
    return (known + 3 * unknown / 4 + 5 * F.cross_entropy(labeled_scores, batch.targets))[0]


def test_the_divergence_is_half_a_nat_a_dimension_for_a_mean_of_one():
    close(divergence_from_standard(Normal(torch.ones(2, 4), 1.0)), [2, 2])


def test_summing_out_a_class_is_least_at_the_posterior():
    bounds, scores = torch.tensor([[1.0], [3.0], [2.5]]), torch.tensor([[0.3, 2.0, -1.0]])
    gap = F.kl_div((-bounds.T).log_softmax(-1), scores.softmax(-1), reduction="sum")
    close(over_classes(bounds, scores), gap - (-bounds).logsumexp(0))


def test_m1_adds_the_divergence_to_the_summed_surprise(batch, one_deviation_up):
    stage = EncodingStage(make_run(), M1(**PLAIN, kl_weight=3), 2)
    (update,) = stage.step(batch, 0.5)
    code = gaussian(stage.code(stage.net.features(batch.unlabeled)))
    close(update.loss, (stage.decoder.surprise(drawn(code), batch.unlabeled) + 3 * kl(code)).mean())


def test_m1_learns_its_encoder_without_the_labels():
    X, y, _ = toy("tables")
    models = [make_run(X, labels).execute(M1(**PLAIN).run).classifier for labels in (y, (y + 1) % 3 - 1 * (y < 0))]
    assert torch.equal(weights(models[0].trunk.network), weights(models[1].trunk.network))
    assert not torch.equal(models[0].heads[0][-1][0], models[1].heads[0][-1][0])


def test_m1_predicts_from_the_mean_code_as_its_probe_was_trained(batch):
    run = make_run()
    encoding = EncodingStage(run, M1(**PLAIN), 2)
    probe = ProbeStage(run, M1(**PLAIN), encoding, mean_layer(encoding.code)[0])
    close(probe.classifier().of_batch(batch.unlabeled), probe.classify(batch.unlabeled).log_softmax(-1))
    with torch.no_grad():
        means = gaussian(encoding.code(probe.some_features())).mean
    codes = F.linear(probe.some_features(), probe.weight, probe.bias)
    close(codes, (means - means.mean(0)) / means.var(0, correction=0).mean().sqrt())


def test_m2_pairs_each_row_with_each_class(batch, one_deviation_up):
    stage = M2Stage(make_run(), M2(**JOINT))
    (update,) = stage.step(batch, 0.5)

    def bound(_, row, k):
        code = gaussian(stage.model.encoder(row, EYE[k][None]))
        return stage.model.decoder.surprise(torch.cat([EYE[k][None], drawn(code)], 1), row) + kl(code)

    expected = m2_loss(bound, batch, stage.net(batch.labeled), stage.net(batch.unlabeled))
    close(update.loss, expected)
    close(*(torch.autograd.grad(loss, stage.net.head.bias)[0] for loss in (update.loss, expected)))


def test_m1_m2_leaves_m1_alone_and_models_fresh_draws_of_its_code_with_a_gaussian(batch):
    run, method = make_run(), M1M2(**JOINT, first_latent=4)
    encoding = EncodingStage(run, method, 4)
    with torch.no_grad():
        encoding.code_average.module.weight[1] = 0
    stage = StackedStage(run, method, encoding)
    assert 1 not in stage.active
    assert not stage.model.decoder.bounded.any()

    modelled = []
    stage.model.register_forward_pre_hook(lambda _, inputs: modelled.append(inputs[1]))
    for _ in range(2):
        list(stage.step(batch, 0.5))
    assert modelled[0].shape == (2, len(stage.active))
    assert not torch.equal(modelled[0], modelled[2])

    before = weights(stage.net), weights(stage.code)
    predictor = run.fit("m2", stage).classifier
    assert torch.equal(before[0], weights(predictor.trunk.network))
    assert torch.equal(before[1], weights(stage.code))
    close(predictor.of_batch(batch.unlabeled), stage.head(stage.encode(batch.unlabeled).mean).log_softmax(-1))


@pytest.mark.parametrize(("method", "model"), [(ADGM, AuxiliaryVAE), (SDGM, SkipVAE)])
def test_the_auxiliary_code_is_explained_by_the_row_in_adgm_and_explains_it_in_sdgm(
    method, model, batch, one_deviation_up
):
    stage = AuxiliaryStage(make_run(), method(**JOINT, auxiliary=3), model)
    (update,) = stage.step(batch, 0.5)
    parts, rows = stage.model, torch.cat([batch.labeled, batch.unlabeled])
    q = stage.coded.encode(rows)

    def bound(position, row, k):
        a, features = drawn(q)[position][None], parts.reader(row)
        code = gaussian(parts.encoder(features, a, EYE[k][None]))
        causes = torch.cat([EYE[k][None], drawn(code)], 1)
        if method is ADGM:
            prior, surprise = gaussian(parts.prior(features, causes)), parts.decoder.surprise(causes, row)
        else:
            prior = Normal(parts.prior(causes), parts.prior.deviation())
            surprise = parts.decoder.surprise(torch.cat([causes, a], 1), row)
        return surprise + kl(code) + q.log_prob(drawn(q))[position].sum() - prior.log_prob(a).sum()

    scores = stage.coded(stage.net.features(rows), drawn(q))
    close(update.loss / m2_loss(bound, batch, scores[:2], scores[2:]), 1, 1e-5)


def test_disentangled_vae_weights_a_labelled_rows_codes_by_how_well_they_predict_it(batch, monkeypatch):
    offsets = torch.tensor([-2.0, 3.0])[:, None, None]
    monkeypatch.setattr(Normal, "rsample", lambda q, shape: q.loc + offsets * q.scale)
    stage = DisentangledStage(make_run(), DisentangledVAE(**JOINT, draws=2))
    with torch.no_grad():
        stage.coded.joint.last.weight *= 10
    row, features = batch.labeled[:1], stage.net.features(batch.labeled[:1])
    code, w, bounds = stage.coded.encode(row), [], []
    for z in code.loc + offsets * code.scale:
        w.append(stage.coded(features, z).softmax(-1)[0, 0])
        log_p = Normal(0, 1).log_prob(z).sum() - LOG_3 - stage.decoder.surprise(torch.cat([EYE[:1], z], 1), row)
        bounds.append(code.log_prob(z).sum() + w[-1].log() - log_p)
    assert abs(w[0] / sum(w) - 0.5) > 0.02
    expected = (w[0] * bounds[0] + w[1] * bounds[1]) / sum(w) - 6 * (sum(w) / 2).log()
    close(stage.labeled_bound(row, row, features, batch.targets[:1]), expected)


def test_disentangled_vae_decodes_one_relaxed_class_for_an_unlabelled_row(batch, one_deviation_up):
    stage, seen = DisentangledStage(make_run(), DisentangledVAE(**JOINT)), []
    stage.decoder.body.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    features, code = stage.net.features(batch.unlabeled), stage.coded.encode(batch.unlabeled)
    bound = stage.unlabeled_bound(batch.unlabeled, batch.unlabeled, features)
    labels, q = seen[0][:, :3] / CLASS_GAIN, stage.coded(features, drawn(code)).softmax(-1)
    close(labels.sum(1), torch.ones(4))
    assert torch.autograd.grad(labels[:, 0].sum(), stage.coded.joint.last.bias)[0].any()
    close(bound, stage.decoder.surprise(seen[0], batch.unlabeled) + kl(code) + (q * (3 * q).log()).sum(1))


def test_sdvae_one_decodes_the_probabilities_and_ties_only_them_to_the_label(batch, one_deviation_up):
    def loss(alpha):
        torch.manual_seed(0)
        method = SDVAE(**JOINT | {"alpha": alpha, "hidden": 32}, kl_weight=0.1, reward_weight=0, entropy_weight=2)
        stage = SDVAEStage(make_run(), method)
        return stage, next(stage.step(batch, 0.5)).loss

    (stage, actual), rows = loss(5), torch.cat([batch.labeled, batch.unlabeled])
    v, u = stage.net(rows).softmax(-1), gaussian(stage.rest(stage.net.features(rows)))
    bounds = stage.decoder.surprise(torch.cat([v @ EYE, drawn(u)], 1), rows)
    bounds = bounds + 0.1 * (kl(u) + (v * (3 * v).log()).sum(1))
    unlabeled = bounds[2:].mean() - 2 * (v * v.log()).sum(1)[2:].mean()
    close(actual, bounds[:2].mean() + 5 * F.nll_loss(v[:2].log(), batch.targets) + 3 * unlabeled)
    close(*(torch.autograd.grad(value, own.rest.bias)[0] for own, value in ((stage, actual), loss(0))))


def test_sdvae_two_raises_a_class_whose_reward_beats_the_baseline(batch):
    stage, scores = SDVAEStage(make_run(), SDVAE(**JOINT)), torch.zeros(2, 3, requires_grad=True)
    stage.decoder.surprise = lambda codes, rows: codes[:, :3] @ torch.tensor([1.0, 2.0, 6.0]) / CLASS_GAIN
    stage.reinforced(batch.labeled, scores, torch.zeros(2, 2), torch.tensor([3.0, 3.0]), batch.targets).sum().backward()
    close(scores.grad[[0, 1], [0, 2]], [-2 * 2 / 3, 3 * 2 / 3])


def test_revae_puts_the_class_in_the_prior_and_not_in_the_decoder(batch, one_deviation_up):
    stage = ReVAEStage(make_run(), ReVAE(**JOINT, class_latent=4))
    (update,) = stage.step(batch, 0.5)
    rows = torch.cat([batch.labeled, batch.unlabeled])
    code, priors = gaussian(stage.code(stage.net.features(rows))), gaussian(stage.priors.weight)
    typical, rest = (Normal(code.loc[:, part], code.scale[:, part]) for part in (slice(4), slice(4, None)))
    log_q = stage.head(drawn(typical)).log_softmax(-1)
    by_class = torch.stack([kl(typical, priors.loc[k], priors.scale[k]) for k in range(3)], 1)
    terms = (stage.decoder.surprise(drawn(code), rows) + kl(rest))[:, None] + by_class + log_q + LOG_3
    # All draws are the same here, so w is 1.
    known = (terms - 5 * log_q)[[0, 1], batch.targets].mean()
    close(update.loss, known + 3 * (log_q.exp() * terms)[2:].sum(1).mean())


def test_revae_weights_a_labelled_row_by_how_well_its_draw_predicts_the_label(batch, monkeypatch):
    monkeypatch.setattr(Normal, "rsample", lambda q, shape=(): (q.loc - q.scale)[None] if shape else drawn(q))
    stage = ReVAEStage(make_run(), ReVAE(**JOINT | {"weight": 0, "alpha": 0}, draws=2))
    code, own = gaussian(stage.code(stage.net.features(batch.labeled))), ([0, 1], batch.targets)
    up, down = (stage.log_q(code.loc + sign * code.scale)[own].exp() for sign in (1, -1))
    prior = stage.prior()
    terms = stage.decoder.surprise(drawn(code), batch.labeled) + kl(code, prior.loc, prior.scale).T[own] + up.log()
    close(next(stage.step(batch, 0.5)).loss, (up / ((up + down) / 2) * terms).mean() + LOG_3)


def mixture_of(**settings):
    run, method = make_run(steps=12), InfiniteVAE(**PLAIN, **settings)
    return run, method, MixtureStage(run, method, EncodingStage(run, method, 2))


def test_infinite_vae_opens_a_component_as_a_dirichlet_process_does():
    close(assignment_chances(torch.tensor([[0.25, 0.75]]), rows=9, concentration=2), [[0.2, 0.6, 0.2]])


@pytest.mark.parametrize("concentration", [0, 50])
def test_infinite_vae_grows_only_with_a_concentration_and_drops_empty_components(concentration):
    run, _, stage = mixture_of(concentration=concentration, components=3)
    run.execute(lambda run: run.fit("mixture", stage))
    assert sum(stage.members()) == 90
    stage.remove_empty()
    assert len(stage.components) == len(stage.sources()) == (3 if concentration else 1)


def test_infinite_vae_trains_a_component_on_its_members_alone():
    _, _, stage = mixture_of(concentration=0, components=2, weight_decay=0)
    stage.assigned[0] = 2
    with torch.no_grad():
        stage.components[1].decoder.body[-1].bias += 50
    before = [weights(vae) for vae in stage.components]
    stage.unlabeled = stage.unlabeled[1:]
    Loop("mixture", stage, 1).advance()
    assert stage.members() == [89, 1]
    assert [torch.equal(old, weights(vae)) for old, vae in zip(before, stage.components, strict=True)] == [False, True]


def test_infinite_vae_weights_each_expert_by_how_well_its_component_restores_the_row(batch):
    run, method, mixture = mixture_of(components=2)
    with torch.no_grad():
        mixture.components[1].decoder.body[-1].bias += 0.5
    stage = ExpertsStage(run, method, mixture)
    torch.nn.init.normal_(stage.experts[1][-1].weight)
    features = stage.net.features(batch.labeled)
    fits = torch.stack([-vae.decoder.surprise(vae.mean(features), batch.labeled) for vae in stage.components], 1)
    votes = torch.stack([expert(stage.components[0].mean(features)).softmax(-1) for expert in stage.experts], 1)
    close(responsibilities(component_fits(stage.components, features, batch.labeled)), fits.softmax(1))
    expected = -(fits.softmax(1) * votes[[0, 1], :, batch.targets].log()).sum(1).mean()
    close(next(stage.step(batch, 0.5)).loss, expected)
    predicted = stage.classifier().scores(make_run(batch.labeled, [0, -1]).data.rows)
    close(predicted.exp(), (fits.softmax(1)[..., None] * votes).sum(1))
    close(stage.classify(batch.labeled), predicted)
