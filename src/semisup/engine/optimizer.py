"""An optimiser with its schedule."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from semisup.base.processes import Processes
from semisup.engine.muon import Muon
from semisup.engine.recipe import Recipe
from semisup.losses.ramps import Progress, cos, linear_ramp
from semisup.networks.network import Network

SCHEDULES: dict[str, Callable[[Progress], Progress]] = {
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + cos(math.pi * progress)) / 2,
    "partial-cosine": lambda progress: cos(7 * math.pi * progress / 16),
    "constant": lambda progress: 1.0,
}
_USUAL_RATE = {"muon": 0.03, "adamw": 2e-3, "adam": 3e-3, "sgd": 0.03}
_USUAL_DECAY = {"muon": 0.03, "adamw": 0.05, "adam": 0.0, "sgd": 5e-4}
_PRETRAINED_RATE_SHARE = 0.01
_RATE_BESIDE_MUON = 0.1


class Optimizer:
    def __init__(self, module: nn.Module, recipe: Recipe, rate_share: float = 1.0) -> None:
        """Train `module`, which may hold several networks and heads, by `recipe` at `rate_share` of its rate."""
        trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
        networks = [part for part in module.modules() if isinstance(part, Network)]
        kind: str = recipe.optimizer
        if kind == "auto":
            kind = "muon" if any(network.channels_last for network in networks) else "adamw"
        rate = rate_share * (recipe.learning_rate or _USUAL_RATE[kind])
        decay = _USUAL_DECAY[kind] if recipe.weight_decay is None else recipe.weight_decay

        # Muon suits hidden matrices only: not the first layer, the head, biases or norms.
        owners: list[nn.Module] = [*networks] or [module]
        matrices = [[p for p in owner.parameters() if p.ndim > 1][1:-1] for owner in owners if kind == "muon"]
        hidden = [matrix for own in matrices for matrix in own if matrix.requires_grad]
        gentle = [network for network in networks if network.pretrained and recipe.learning_rate is None]
        pretrained = {parameter for network in gentle for parameter in network.body.parameters()}
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for parameter in trained:
            if not any(parameter is matrix for matrix in hidden):
                share = _PRETRAINED_RATE_SHARE if parameter in pretrained else 1.0
                share *= _RATE_BESIDE_MUON if kind == "muon" else 1.0
                groups.setdefault((rate * share, decay * (parameter.ndim > 1)), []).append(parameter)
        settings = [{"params": group, "lr": lr, "weight_decay": wd} for (lr, wd), group in groups.items()]
        parts: list[torch.optim.Optimizer] = [
            torch.optim.SGD(settings, momentum=0.9, nesterov=True, fused=True)
            if kind == "sgd"
            else torch.optim.AdamW(settings, betas=(0.5, 0.999) if kind == "adam" else (0.9, 0.99), fused=True)
        ]
        if hidden:
            parts.append(Muon(hidden, rate, decay, momentum=0.9))
        self._adopt(trained, parts, recipe)

    def _adopt(self, parameters: list[nn.Parameter], parts: list[torch.optim.Optimizer], recipe: Recipe) -> None:
        self.parameters, self.parts, self.recipe, self.schedule = parameters, parts, recipe, SCHEDULES[recipe.schedule]
        for part in self.parts:
            for group in part.param_groups:
                group["peak_lr"] = group["lr"]

    def minimize(self, loss: Tensor, progress: Progress, processes: Processes) -> None:
        """One update of these parameters alone, though the gradient may pass through other networks."""
        try:
            loss.backward(inputs=self.parameters)
            self._apply_gradients(progress, processes)
        finally:  # a failed capture would leave gradients that were never computed
            for parameter in self.parameters:
                parameter.grad = None

    def _apply_gradients(self, progress: Progress, processes: Processes) -> None:
        if processes.count > 1:
            processes.average_in_place([p.grad for p in self.parameters if p.grad is not None])
        if self.recipe.clip is not None:
            nn.utils.clip_grad_norm_(self.parameters, self.recipe.clip)
        factor = linear_ramp(progress, self.recipe.warmup) * self.schedule(progress)
        is_capturing = isinstance(progress, Tensor) and progress.is_cuda and torch.cuda.is_current_stream_capturing()
        for part in self.parts:
            for group in part.param_groups:
                # Fused kernels can always be captured, but PyTorch demands the flag in a capture and warns outside one.
                group.update(lr=factor * group["peak_lr"], capturable=is_capturing)
            part.step()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self.parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)


class PlainAdam(Optimizer):
    """Adam at a constant rate, with weight decay as a penalty in the loss, as the papers on graphs have it."""

    def __init__(self, decays: dict[nn.Parameter, float], rate: float, clip: float | None = None) -> None:
        groups = [
            {"params": [parameter for parameter, own in decays.items() if own == decay], "weight_decay": decay}
            for decay in sorted(set(decays.values()))
        ]
        adam = torch.optim.Adam(groups, rate, fused=True)
        self._adopt(list(decays), [adam], Recipe(schedule="constant", warmup=0, clip=clip))
