from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.func import functional_call

from semisup.base.settings import documented, setting
from semisup.data.tasks import CLASSIFY
from semisup.engine.randomness import SameNoise
from semisup.engine.run import Run
from semisup.losses.perturbation import gaussian_like, unit_rows
from semisup.losses.targets import divergence
from semisup.methods.consistency.vat import PROBE, PUBLISHED_RECIPE, VAT, VATStage
from semisup.networks.modes import full_precision
from semisup.networks.predictor import Predictor

Weights = dict[str, Tensor]
_LAST_LAYER_SHARE = 0.1
_DROP_PROBE = 0.1


@documented
@dataclass(kw_only=True)
class WCP(VAT):
    """Worst-case perturbation: VAT that also shifts the weights and drops connections, each as harmfully as it can.

        r, dW = one power iteration over the row and all weight matrices together
        keep  = all but the share `dropped` of the connections whose loss would move the prediction most
        loss  = CE(y, p(x)) + weight * ramp * KL(t, p(u + r; (W + dW) * keep)) + entropy_weight * ramp * H(p(u))

    Connections are dropped in every third layer from the second, and the last layer is shifted a tenth as far.

    Departures: those of VAT; the weights' radius is a share of their norm. The connections are ranked by their scores,
    where the authors' code thresholds sort positions and so drops at random.
    """

    name = "wcp"
    tasks = (CLASSIFY,)
    citation = "Zhang and Qi (2020), WCP: Worst-Case Perturbations for Semi-Supervised Deep Learning"

    entropy_weight: float = 0.3
    weight_radius: float = setting(0.01, "The weights' shift, as a share of their norm.", above=0)
    dropped: float = setting(0.01, "The share of a chosen layer's connections that is dropped.", low=0, high=1)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, WCPStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="cnn-13"`, `batch_size=32` and `steps=400_000`."""
        return cls(entropy_weight=1.0, dropped=0.2, weight_radius=0.1, **PUBLISHED_RECIPE)


class WCPStage(VATStage):
    method: WCP

    def __init__(self, run: Run, method: WCP) -> None:
        super().__init__(run, method)
        layers = [layer for layer in self.net.modules() if isinstance(layer, nn.Linear | nn.modules.conv._ConvNd)]
        matrices = {max(layer.parameters(), key=Tensor.numel) for layer in layers}
        self.matrices: Weights = {name: p for name, p in self.net.named_parameters() if p in matrices}

    def worst_case(self, rows: Tensor, targets: Tensor, noise: SameNoise) -> Tensor:
        def moved(weights: Weights, change: Tensor | float = 0.0) -> Tensor:
            with full_precision(self.net), noise():
                return divergence(targets, functional_call(self.net, weights, rows + change)).sum()

        (change, shifts), keep = self.shifts(rows, moved), self.connections(moved)
        weights = {name: (matrix + shifts[name]) * keep.get(name, 1) for name, matrix in self.matrices.items()}
        with noise():
            return functional_call(self.net, weights, rows + change)

    def shifts(self, rows: Tensor, moved: Callable[..., Tensor]) -> tuple[Tensor, Weights]:
        """The worst change of each row, and of the weights."""
        fixed = {name: matrix.detach() for name, matrix in self.matrices.items()}
        radius = self.method.weight_radius * torch.stack([matrix.norm() for matrix in fixed.values()]).norm()
        change, shifts = unit_rows(torch.randn_like(rows)), _unit({n: gaussian_like(m) for n, m in fixed.items()})
        for _ in range(self.method.iterations):
            probe = (PROBE * self.radius * change).requires_grad_()
            probed = {name: (matrix + PROBE * radius * shifts[name]).requires_grad_() for name, matrix in fixed.items()}
            slope, *slopes = torch.autograd.grad(
                moved(probed, probe), [probe, *probed.values()], materialize_grads=True
            )
            change, shifts = unit_rows(slope), _unit(dict(zip(fixed, slopes, strict=True)))
        shares = dict.fromkeys(fixed, 1.0) | dict.fromkeys(list(fixed)[-1:], _LAST_LAYER_SHARE)
        return self.radius * change, {name: radius * shares[name] * shift for name, shift in shifts.items()}

    def connections(self, moved: Callable[..., Tensor]) -> Weights:
        """Masks of the connections to keep, from one power iteration on the paper's relaxed problem."""
        fixed = {name: self.matrices[name].detach() for name in list(self.matrices)[1:-1:3]}
        if not fixed or not self.method.dropped:
            return {}

        def slopes(drops: Weights) -> Weights:
            drops = {name: (_DROP_PROBE * drop).requires_grad_() for name, drop in drops.items()}
            loss = moved({name: (1 - drops[name]) * matrix for name, matrix in fixed.items()})
            found = torch.autograd.grad(loss, list(drops.values()), materialize_grads=True)
            return dict(zip(fixed, found, strict=True))

        first = next(iter(fixed.values()))
        start = _unit(
            {name: gaussian_like(matrix) for name, matrix in fixed.items()} | {"": first.new_empty(()).normal_()}
        )
        offset = start.pop("")
        scores = slopes({name: drop + offset for name, drop in start.items()})
        sign = torch.stack([slope.sum() for slope in slopes(start).values()]).sum().sign()
        return {name: without_largest(sign * score, self.method.dropped) for name, score in scores.items()}


def without_largest(scores: Tensor, share: float) -> Tensor:
    """A mask that is 0 for the `share` of the entries with the largest scores."""
    largest = scores.flatten().topk(int(share * scores.numel()), sorted=False).indices
    return scores.new_ones(scores.numel()).index_fill_(0, largest, 0).view(scores.shape)


def _unit(parts: Weights) -> Weights:
    """The parts of one vector of length 1."""
    whole = unit_rows(torch.cat([part.flatten() for part in parts.values()])[None])[0]
    pieces = whole.split([part.numel() for part in parts.values()])
    return {name: piece.view(part.shape) for (name, part), piece in zip(parts.items(), pieces, strict=True)}
