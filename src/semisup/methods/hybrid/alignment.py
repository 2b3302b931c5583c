"""Distribution alignment (Berthelot et al., 2020)."""

import torch.nn.functional as F
from torch import Tensor, nn

from semisup.engine.run import Run


class DistributionAlignment(nn.Module):
    """Scales guesses by the wanted class shares over the shares of recent guesses, before they were aligned."""

    prior: Tensor
    recent: Tensor

    def __init__(self, run: Run, prior: Tensor, batches: float = 128) -> None:
        """`batches` is how many the running mean remembers."""
        super().__init__()
        self.processes, self.rate = run.processes, 1 / batches
        self.register_buffer("prior", prior.clone())
        self.register_buffer("recent", prior.clone())

    def forward(self, probabilities: Tensor) -> Tensor:
        self.recent.lerp_(self.processes.mean(probabilities.mean(0)), self.rate)
        return F.normalize(probabilities * (self.prior + 1e-6) / (self.recent + 1e-6), p=1)
