"""Semi-supervised learning for your own images, texts, tables and graphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from semisup.comparison.comparing import compare
    from semisup.estimators.classifier import Classifier
    from semisup.estimators.clusterer import Clusterer
    from semisup.estimators.loading import load
    from semisup.estimators.regressor import Regressor
    from semisup.report.writing import write_report

__version__ = "0.4.0"
__all__ = ["Classifier", "Clusterer", "Regressor", "compare", "load", "write_report"]
_HOMES = {
    "Classifier": "estimators.classifier",
    "Clusterer": "estimators.clusterer",
    "Regressor": "estimators.regressor",
    "compare": "comparison.comparing",
    "load": "estimators.loading",
    "write_report": "report.writing",
}


def __getattr__(name: str) -> Any:
    # PyTorch and scikit-learn take seconds to import, so they wait until they are needed.
    if name in __all__:
        return getattr(import_module(f"semisup.{_HOMES[name]}"), name)
    if name in ("methods", "testing"):
        return import_module(f"semisup.{name}")
    raise AttributeError(f"module 'semisup' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "methods", "testing", "__version__"]
