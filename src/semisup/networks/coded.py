"""A classifier that reads a Gaussian code of the row as well as a network's features."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Rows
from semisup.networks.generative import weights_of
from semisup.networks.predictor import NetworkPredictor, OnFeatures, restored
from semisup.networks.readers import CodedHead
from semisup.networks.row_scale import RowScale

_CODE_DRAWS = 8


@saved("coded")
@dataclass
class CodedPredictor(OnFeatures):
    """The mean probabilities of a `CodedHead` over codes. Their noise is fixed, so predictions repeat."""

    scale: RowScale
    sizes: list[int]
    weights: dict[str, Tensor]
    noise: Tensor
    head: CodedHead = field(init=False, repr=False)

    @classmethod
    def of(cls, trunk: NetworkPredictor, head: CodedHead) -> "CodedPredictor":
        noise = torch.randn(_CODE_DRAWS // 2, 1, head.sizes[1], generator=torch.Generator().manual_seed(0))
        predictor = cls(trunk, head.scale, head.sizes, weights_of(head), torch.cat([noise, -noise]))
        predictor.build(next(head.parameters()).device)
        return predictor

    def build(self, device: torch.device) -> None:
        self.head = restored(lambda: CodedHead(self.scale, *self.sizes), self.weights).to(device)
        self.noise = self.noise.to(device)

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        batch = rows[index]
        code = self.head.encode(batch)
        scores = self.head(self.trunk.network.features(batch), code.mean + code.stddev * self.noise)
        return scores.log_softmax(-1).logsumexp(0)
