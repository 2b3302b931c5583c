"""Training curves for TensorBoard."""

import os

from semisup.base.errors import missing_extra


class Board:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise missing_extra("Logging for TensorBoard", "tensorboard") from None
        self._writer = SummaryWriter(os.fspath(folder), flush_secs=5)

    def write(self, stage: str, step: int, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self._writer.add_scalar(f"{stage}/{name}", value, step)

    def close(self) -> None:
        self._writer.close()
