from dataclasses import dataclass

import torch
from torch import Tensor

from semisup.base.settings import documented
from semisup.engine.run import Run
from semisup.methods.vae.adgm import ADGM, AuxiliaryStage, AuxiliaryVAE
from semisup.methods.vae.bounds import joined, source_of_classes
from semisup.networks.generative import Source
from semisup.networks.generator import Decoder
from semisup.networks.predictor import Predictor
from semisup.networks.row_scale import RowScale


@documented
@dataclass(kw_only=True)
class SDGM(ADGM):
    """ADGM with one edge reversed: the auxiliary code helps to make the row, and the class and z skip past it.

        L(x, y) = -log p(x | a, y, z) + KL(q(z | a, y, x), N(0, I)) + log q(a | x) - log p(a | y, z) - log p(y)

    The inference networks, U and the loss are those of `adgm`.

    Departures: those of `adgm`. The deviation of p(a | y, z) is learnt for each dimension, not for each row.
    """

    name = "sdgm"

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, AuxiliaryStage(run, self, SkipVAE))


class SkipVAE(AuxiliaryVAE):
    """p(a | y, z) and p(x | a, y, z)."""

    prior: Decoder

    def add_generative_side(self, scale: RowScale, causes: int, auxiliary: int, hidden: int) -> None:
        self.decoder = Decoder(scale, causes + auxiliary, hidden)
        self.prior = Decoder(RowScale.of_codes(torch.zeros(auxiliary), torch.ones(auxiliary)), causes, hidden)

    def surprise(self, causes: Tensor, rows: Tensor, features: Tensor, auxiliary: Tensor) -> Tensor:
        return self.decoder.surprise(joined(causes, auxiliary), rows) + self.prior.surprise(causes, auxiliary)

    def source(self, shares: Tensor) -> Source:
        return source_of_classes(shares, self.prior, self.decoder, skip=True)
