"""An estimator's parameters. The command line reads its help from here, so nothing heavy is imported."""

import os
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from semisup.base.settings import setting

CLUSTERS_HELP = "The number of clusters. By default, that of the labelled classes."


@dataclass(repr=False, eq=False)
class Options:
    method: Any = setting("auto", "A method's name, or a method object. `semisup methods` lists them.")
    _: KW_ONLY
    network: Any = setting(
        None,
        "small-cnn, cnn-13, wrn-28-2 (or another depth and width), mlp, normed-mlp, ladder-mlp, noisy-mlp, linear, "
        "tfidf, raw, a timm or Hugging Face model, a model folder, or in Python a module that returns one score per "
        "class. By default it suits the data.",
    )
    finetune: bool = setting(False, "Train a pretrained network's own weights, not only a head on its features.")
    image_size: int | None = setting(None, "The side in pixels that images are scaled to.", low=4, high=4096)
    steps: int | None = setting(None, "Training steps, over all of a method's stages.", low=1)
    time_budget: float | None = setting(None, "The time for the whole fit. With steps too, the smaller wins.", above=0)
    batch_size: int | None = setting(None, "Labelled rows per step, over all processes.", low=1)
    device: Any = setting("auto", "auto, cpu, cuda, cuda:N or mps.")
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "auto", "auto is bfloat16 where the processor has instructions for it, else float32."
    )
    checkpoint_dir: str | os.PathLike[str] | None = setting(None, "The folder for checkpoints.")
    resume: bool = setting(True, "Continue from the checkpoint of a run with the same data and settings.")
    tensorboard: str | os.PathLike[str] | None = setting(
        None, "A folder to log the training curves to, for TensorBoard."
    )
    class_prior: Any = setting(None, "The classes' shares among the unlabelled rows: uniform, or a share for each.")
    unlabeled_value: Any = setting(
        None, "The label or labels that mark an unlabelled row, besides an empty one. '' says that there is no other."
    )
    check_task: bool = setting(True, "Refuse labels that look like tags, tag sequences, answers or boxes.")
    random_state: Any = setting(None, "The seed. By default one is drawn, and recorded with the model.")
    verbose: bool | int | None = setting(None, "Show progress. By default, only if a terminal or notebook is watching.")
