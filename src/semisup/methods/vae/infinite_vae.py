import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.methods.frozen import FrozenStage
from semisup.methods.vae.bounds import StagedVAE, divergence_from_standard
from semisup.methods.vae.m1 import EncodingStage, mean_layer
from semisup.networks.experts import ExpertsPredictor, fits_of, votes_of, weighted_vote
from semisup.networks.generative import SavedGenerator, Source, weights_of
from semisup.networks.generator import Decoder
from semisup.networks.heads import dense_head
from semisup.networks.predictor import Predictor
from semisup.networks.readers import gaussian

_SHARES = {"base": 0.55, "mixture": 0.2, "experts": 0.25}


@documented
@dataclass(kw_only=True)
class InfiniteVAE(StagedVAE):
    """A Dirichlet process shares the rows among as many VAEs as they need, and each VAE has its own classifier.

        r_c(x)  = softmax over the VAEs c of log p_c(x | z)
        Gibbs   : x joins c with probability (n - 1) r_c(x) / (n - 1 + concentration), or else opens a new VAE
        VAE c   : -log p_c(x | z) + kl_weight * KL(q_c(z | x), N(0, I)), on its members
        experts : Σ r_c(x) CE(y, p_c(y | x)), and the prediction is Σ r_c(x) p_c(y | x)

    A base VAE is trained first, and each new one starts as its copy. A VAE that loses all its members is removed.

    This is a reconstruction, made without the authors' code. The mixture of VAEs under a Dirichlet process, the turns
    of Gibbs sampling and variational steps, and its use by a discriminative model are certain; the formulas are not
    confirmed. Ours are: the cap on the VAEs, that they share the base encoder's frozen `network` below their last
    layer, that rows are reassigned as they are drawn, and that r and the experts read the mean code.
    """

    name = "infinite-vae"
    citation = "Abbasnejad et al. (2017), Infinite Variational Autoencoder for Semi-Supervised Learning"

    concentration: float = setting(2.0, "About how many VAEs are opened in one pass over the rows.", low=0)
    components: int = setting(4, "The most VAEs at one time.", low=1)

    def run(self, run: Run) -> Predictor:
        base = EncodingStage(run, self, self.latent)
        run.fit("base", base, _SHARES["base"])
        mixture = MixtureStage(run, self, base)
        run.fit("mixture", mixture, _SHARES["mixture"])
        mixture.remove_empty()
        return run.fit("experts", ExpertsStage(run, self, mixture), _SHARES["experts"])

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `network="mlp"`. These values are not confirmed."""
        return cls._published(components=16, learning_rate=1e-3)


def assignment_chances(responsibilities: Tensor, rows: int, concentration: float) -> Tensor:
    """For each VAE, and in a last column for a new one."""
    new = concentration / (rows - 1 + concentration)
    return F.pad(responsibilities * (1 - new), (0, 1), value=new)


class Component(nn.Module):
    def __init__(self, code: nn.Linear, decoder: Decoder) -> None:
        super().__init__()
        self.code, self.decoder = copy.deepcopy(code), copy.deepcopy(decoder)

    def mean(self, features: Tensor) -> Tensor:
        return gaussian(self.code(features)).mean

    def forward(self, features: Tensor, rows: Tensor, kl_weight: float) -> Tensor:
        code = gaussian(self.code(features))
        return self.decoder.surprise(code.rsample(), rows) + kl_weight * divergence_from_standard(code)


@torch.no_grad()
def component_fits(components: list[Component], features: Tensor, rows: Tensor) -> Tensor:
    return fits_of([vae.decoder for vae in components], [vae.mean(features) for vae in components], rows)


def responsibilities(fits: Tensor) -> Tensor:
    """r: (rows, VAEs)."""
    return fits.T.softmax(1)


class MixtureStage(FrozenStage):
    """All the VAEs that there can be exist from the start, so that they have optimiser state and can be resumed."""

    classifies = False
    assigned: Tensor

    def __init__(self, run: Run, method: InfiniteVAE, base: EncodingStage) -> None:
        super().__init__(run, method, base, batches=1)
        self.method, self.unlabeled = method, base.unlabeled
        self.base = Component(base.code_average.module, base.decoder).requires_grad_(False)
        self.components = [copy.deepcopy(self.base).requires_grad_() for _ in range(method.components)]
        self.heads["components"] = nn.ModuleList(self.components)
        # Each row's VAE, counted from 1. Rows that are not in use have 0.
        self.register_buffer("assigned", torch.zeros(len(run.data.rows), dtype=torch.long))
        self.assigned[self.unlabeled] = 1

    def members(self) -> list[int]:
        return self.assigned.bincount(minlength=len(self.components) + 1)[1:].tolist()

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        features = self.net.features(self.augment(self.views[1], batch.unlabeled))
        chosen = self.reassign(features, batch)
        # A VAE without a member in this batch gets a zero gradient, so that all processes send the same ones.
        bounds = [
            self.components[slot](features[chosen == slot], batch.unlabeled[chosen == slot], self.method.kl_weight)
            for slot, count in enumerate(self.members())
            if count
        ]
        yield Update(torch.cat(bounds).mean(), components=features.new_tensor(len(bounds)))

    def reassign(self, features: Tensor, batch: Batch) -> Tensor:
        """The Gibbs step for the batch's rows. Those that open a VAE in the same step share it."""
        members, processes = self.members(), self.run.processes
        taken = [slot for slot, count in enumerate(members) if count]
        free = [slot for slot, count in enumerate(members) if not count][:1]
        fits = responsibilities(component_fits([self.components[slot] for slot in taken], features, batch.unlabeled))
        chances = assignment_chances(fits, sum(members), self.method.concentration) if free else fits
        chosen = torch.tensor(taken + free, device=fits.device)[chances.multinomial(1)[:, 0]]
        index, everyones = sent(processes.gather(batch.unlabeled_index), fits.device), processes.gather(chosen)
        self.assigned.scatter_reduce_(0, index, everyones + 1, "amax", include_self=False)
        if free and (everyones == free[0]).any():
            self.components[free[0]].load_state_dict(self.base.state_dict())
        # A row that was drawn twice keeps one choice.
        return self.assigned[sent(batch.unlabeled_index, fits.device)] - 1

    def remove_empty(self) -> None:
        members = self.members()
        self.components = [vae for vae, count in zip(self.components, members, strict=True) if count]
        self.heads["components"] = nn.ModuleList(self.components)
        shares = [count / sum(members) for count in members if count]
        self.earlier_sources = [
            Source.of_noise(vae.decoder, share) for vae, share in zip(self.components, shares, strict=True)
        ]


class ExpertsStage(FrozenStage):
    def __init__(self, run: Run, method: InfiniteVAE, mixture: MixtureStage) -> None:
        super().__init__(run, method, mixture, batches=0)
        self.components = [copy.deepcopy(vae).requires_grad_(False) for vae in mixture.components]
        self.widths = [method.latent, self.hidden, self.classes]
        # The VAEs descend from one, so their codes are alike. With a shared hidden layer and the same start, an
        # expert that hardly meets a label still learns from the others.
        shared = dense_head(*self.widths)
        self.experts = [nn.Sequential(*shared[:-1], copy.deepcopy(shared[-1])) for _ in self.components]
        self.heads["experts"] = nn.ModuleList(self.experts)

    def fits_and_votes(self, rows: Tensor, clean: Tensor) -> tuple[Tensor, Tensor]:
        features = self.net.features(rows)
        votes = votes_of(self.experts, [vae.mean(features) for vae in self.components])
        return component_fits(self.components, features, clean), votes

    def classify(self, rows: Tensor) -> Tensor:
        return weighted_vote(*self.fits_and_votes(rows, rows))

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        fits, votes = self.fits_and_votes(self.augment(self.views[0], batch.labeled), self.unmixed(batch))
        yield Update(F.nll_loss((responsibilities(fits).T[..., None] * votes).sum(0), batch.targets))

    def classifier(self) -> Predictor:
        means = [mean_layer(vae.code) for vae in self.components]
        decoders = [SavedGenerator.of(vae.decoder) for vae in self.components]
        predictor = ExpertsPredictor(self.frozen, means, decoders, self.widths, list(map(weights_of, self.experts)))
        predictor.build(self.run.placement.device)
        return predictor
