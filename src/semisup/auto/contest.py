"""Models with and without the unlabelled rows, and how each did on labels that it had not seen."""

from dataclasses import dataclass, field

from torch import Tensor

from semisup.networks.predictor import Predictor


@dataclass
class Entrant:
    name: str
    predictor: Predictor
    pool: Tensor
    """Its scores for a sample of the unlabelled rows."""
    leaning: float = 0.0
    """Log-odds that it beats the blend of the entrants before it, before any held-out label is seen."""
    adds: bool = False
    """Whether its scores are log-odds to add to that blend, and no rival to it."""
    held_out: list[Tensor] = field(default_factory=list)
    """Its scores for held-out labelled rows, fold by fold."""


@dataclass
class Contest:
    alone: list[Entrant]
    """One or two models of the labels alone."""
    semi: list[Entrant] = field(default_factory=list)
    """The models that use the unlabelled rows, or the edges."""
    familiarity: float = 1.0
    """From 0, where the unlabelled rows are nothing like the labelled ones, to 1."""
    expected_accuracy: float | None = None
    pool_was_seen: bool = False
    """Whether there are so few unlabelled rows that the pool holds the labelled ones, of which models are too sure."""
    has_fair_baseline: bool = True
    """False if the models in `alone` had less training than a labels-only run would, so that no verdict is given."""
    held_rows: list[Tensor] = field(default_factory=list)
    """The positions of each fold's rows. Validation rows have -1."""
    held_targets: list[Tensor] = field(default_factory=list)

    @property
    def entrants(self) -> list[Entrant]:
        return [*self.alone, *self.semi]

    def record(self, rows: Tensor, targets: Tensor, scores: list[Tensor]) -> None:
        self.held_rows.append(rows)
        self.held_targets.append(targets)
        for entrant, own in zip(self.entrants, scores, strict=True):
            entrant.held_out.append(own)
