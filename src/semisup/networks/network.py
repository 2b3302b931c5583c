"""The one face that every classifier network shows to methods."""

import contextlib
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from semisup.base.errors import InputError
from semisup.networks.compiling import compiled

_GROUP_ROWS = 112
_LEAST_PIXELS_TO_GROUP = 2**18


@contextlib.contextmanager
def linear_inputs(module: nn.Module) -> Iterator[list[tuple[nn.Module, Tensor]]]:
    """Record each linear layer that runs, with what it reads."""
    seen: list[tuple[nn.Module, Tensor]] = []
    with contextlib.ExitStack() as hooks:
        for layer in module.modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(lambda own, args: seen.append((own, args[0]))))
        yield seen


class Network(nn.Module):
    """Rows in, float32 scores out. Scaling the input and mixed precision happen inside.

    Only the body runs under autocast: around a whole step, its cache would serve stale weights.
    """

    center: Tensor | None
    scale: Tensor | None

    def __init__(self, body: nn.Module, head: nn.Module, center: Tensor | None, scale: Tensor | None) -> None:
        super().__init__()
        self.body, self.head = body, head
        self.register_buffer("center", center, persistent=False)
        self.register_buffer("scale", scale, persistent=False)
        self.compute_dtype = torch.float32
        self.channels_last = False
        self.pretrained = False
        self.compiled = False

    def features(self, rows: Tensor) -> Tensor:
        """What the head reads."""
        groups = 0 if torch.compiler.is_exporting() else len(rows) // _GROUP_ROWS
        body = compiled(self.body) if self.compiled and self.training else self.body
        if not (self.channels_last and rows.is_cpu and groups > 1 and rows[:, 0].numel() >= _LEAST_PIXELS_TO_GROUP):
            return self.compute(body, rows)
        # A large batch passes a CPU in groups, whose activations stay in its cache. Batch norm then works per group,
        # as it does per device on several GPUs. Rows are dealt out in turn, so every group has the batch's mix.
        dealt = (torch.arange(len(rows)) % groups).argsort(stable=True)
        features = torch.cat([self.compute(body, rows[start::groups]) for start in range(groups)])
        return features.index_select(0, dealt.argsort())

    def forward(self, rows: Tensor) -> Tensor:
        return self.head(self.features(rows))

    def scores_and_features(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(rows)
        return self.head(features), features

    @property
    def last_layer(self) -> nn.Module:
        """What turns features into scores."""
        return self.head

    def compute(self, function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        """Run `function`, which uses the body's layers, on the rows as the body would get them."""
        if self.center is not None and self.scale is not None:
            rows = (rows - self.center).div_(self.scale)
        if self.channels_last:
            rows = rows.to(memory_format=torch.channels_last)
        if self.compute_dtype == torch.float32:
            return function(rows).float()
        with torch.autocast(rows.device.type, self.compute_dtype, cache_enabled=False):
            return function(rows).float()


class UserNetwork(Network):
    """A user's module, which gives the scores itself. Its features are what its last linear layer reads."""

    def features(self, rows: Tensor) -> Tensor:
        return self.scores_and_features(rows)[1]

    def scores_and_features(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        with linear_inputs(self) as seen:
            scores = self(rows)
        vars(self)["_last_layer"] = seen[-1][0] if seen else self.head  # through `vars`, not to register it twice
        return scores, seen[-1][1].flatten(1).float() if seen else scores

    @property
    def last_layer(self) -> nn.Module:
        """Known once features have been asked for."""
        return vars(self)["_last_layer"]

    def forward(self, rows: Tensor) -> Tensor:
        return self.compute(self._scores, rows)

    def _scores(self, rows: Tensor) -> Tensor:
        scores = self.body(rows.contiguous())
        if not isinstance(scores, Tensor):
            raise InputError(f"The network must return a tensor of scores, not a {type(scores).__name__}.")
        return scores[:, None] if scores.ndim == 1 else scores
