"""What every method declares."""

import dataclasses
import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from torch import Tensor

from semisup.augment.views import View, Views
from semisup.base.errors import unknown_name
from semisup.base.settings import setting
from semisup.data.dataset import Dataset
from semisup.data.tasks import CLASSIFY
from semisup.engine.recipe import Recipe
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.networks.blueprint import Blueprint
from semisup.networks.predictor import Predictor

ADJUSTMENT_HELP = "Logit adjustment (Menon et al., 2021). At 1, it predicts as if all classes were equally common."


@dataclass(kw_only=True)
class Method(ABC):
    """A dataclass of a method's own settings. Its `run` is ordinary code that returns a predictor."""

    name: ClassVar[str]
    family: ClassVar[str | None] = None
    citation: ClassVar[str | None] = None
    tasks: ClassVar[tuple[str, ...]] = (CLASSIFY,)
    inputs: ClassVar[tuple[str, ...]] = ("images", "tables", "text")
    uses_unlabeled: ClassVar[bool] = True
    uses_features: ClassVar[bool] = True
    """Whether it reads the nodes' features, once it is given edges."""
    needs_continuous_rows: ClassVar[bool] = False
    """Whether it generates, mixes or nudges rows, which cannot be done to tokens."""
    needs_pixels: ClassVar[bool] = False
    """Whether it turns or warps images, which cannot be done to a frozen encoder's features."""
    own_networks: ClassVar[dict[str, str]] = {}
    """By the rows' form, the network that it needs in place of the usual one for `raw` rows."""
    is_automatic: ClassVar[bool] = False
    """Whether it chooses its own representation, and cross-validates itself."""
    usual_batch_size: ClassVar[int] = 32
    whole_graph: ClassVar[bool] = False
    """Whether it trains a model of its own on a graph. A time budget can then only shorten its usual steps."""

    @abstractmethod
    def run(self, run: Run) -> Predictor: ...

    def trains_network(self, network: object) -> bool:
        """Whether it trains the network of that name."""
        return False

    def has_steps(self, network: object) -> bool:
        return self.whole_graph or self.trains_network(network)

    def check_size(self, rows: int) -> None:  # noqa: B027
        """Refuse, before any work, more rows than it can take."""

    def fit_into(self, budget: float | None) -> None:  # noqa: B027
        """A method that trains no network may settle its own size here, from the time budget."""

    def usual_steps(self, run: Run) -> int:
        """The steps when neither they nor a time are given: minutes on a laptop."""
        if run.blueprint.encoder is not None:
            return 400
        if run.blueprint.name == "small-cnn":
            return 3000 if run.blueprint.whitening is None else 1500
        return 1000

    def batch_size_for(self, data: Dataset, blueprint: Blueprint) -> int:
        """The labelled rows in a step, when that is not given."""
        return self.usual_batch_size if blueprint.encoder is None else 8

    @classmethod
    def paper(cls) -> Self:
        """The method with the settings of its paper."""
        return cls()

    @classmethod
    def summary(cls) -> str:
        return inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **values: Any) -> Self:
        known = self.get_params()
        for name, value in values.items():
            if name not in known:
                raise unknown_name(f"{self.name} setting", name, known)
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        changed = [f.name for f in dataclasses.fields(self) if getattr(self, f.name) != f.default]
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"

    def __init_subclass__(cls) -> None:
        # Set on the class itself, these keep `dataclass` from listing every default, and name users' methods.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]
        if "name" not in vars(cls):
            cls.name = cls.__name__


@dataclass(kw_only=True)
class NeuralMethod(Method, Recipe):
    """A method that trains networks in steps."""

    def trains_network(self, network: object) -> bool:
        return True


@dataclass(kw_only=True)
class RampedMethod(NeuralMethod):
    """A method whose unlabelled term grows to its full weight."""

    weight: float = setting(1.0, "The weight of the unlabelled term.", low=0)
    ramp: float = setting(0.2, "The share of the run over which that weight rises.", low=0, high=1)
    unlabeled_ratio: int = setting(3, "Unlabelled rows per labelled row in a step.", low=1)


@dataclass(kw_only=True)
class TwoViewMethod(RampedMethod):
    """A method that trains one view of a row towards a prediction for another."""

    weight: float = setting(30.0, "The weight of the consistency term, a mean over rows and classes.", low=0)
    student_view: View = setting("mixed", "The view that is trained; 'mixed' is half strong. The target's is weak.")


@dataclass(kw_only=True)
class OneViewMethod(RampedMethod):
    """A method that needs no pair of views, and augments rows only as any training would."""

    labeled_view: View = setting("mixed", "The view of the labelled rows; 'mixed' is half strong.")
    unlabeled_view: View = setting("weak", "The view of the unlabelled rows.")

    def views_of(self, batch: Batch, augment: Views) -> tuple[Tensor, Tensor]:
        return augment(self.labeled_view, batch.labeled), augment(self.unlabeled_view, batch.unlabeled)
