"""The settings that every method with a trained network shares."""

from dataclasses import dataclass
from typing import Any, Literal

from semisup.base.settings import setting


@dataclass(kw_only=True)
class Recipe:
    optimizer: Literal["auto", "muon", "adamw", "adam", "sgd"] = setting(
        "auto", "'auto' is Muon for the built-in convolutional networks, else AdamW. 'adam' has beta1 = 0.5."
    )
    learning_rate: float | None = setting(None, "The peak rate. None suits the optimiser and network.", above=0)
    weight_decay: float | None = setting(None, "Spares biases and norms. None suits the optimiser.", low=0)
    schedule: Literal["linear", "cosine", "partial-cosine", "constant"] = setting(
        "linear", "How the rate falls. 'partial-cosine' is FixMatch's cos(7πt/16)."
    )
    warmup: float = setting(0.02, "The share of a stage over which the rate rises.", low=0, high=1)
    clip: float | None = setting(None, "The largest norm of an update's gradient.", above=0)
    average_span: float = setting(0.02, "The share of a stage that the weight average remembers.", low=0, high=1)
    dropout: float | None = setting(None, "In built-in networks. None is the network's usual rate.", low=0, high=0.95)
    stochastic_depth: float = setting(0.0, "How often a Wide ResNet skips its last block.", low=0, high=0.95)
    compile: bool = setting(False, "Train the network through torch.compile. Compiling takes a minute or more.")
    cuda_graph: bool = setting(False, "Replay each step as one CUDA graph, where the method supports that.")
    augment: Any = setting(
        "auto",
        "The strong view: 'auto', 'none', a function, or names joined by '+'. For images, one of 'randaugment', "
        "'distort', 'autoaugment' (or with -svhn or -imagenet), 'ctaugment' and 'simclr'; one of 'cutout', 'erasing', "
        "'hide-and-seek' and 'gridmask'; and 'cutmix'. For text, 'tfidf-replacement' or 'back-translation'.",
    )
    translators: Any = setting(None, "For back-translation: the model there and the model back, as a pair or 'A,B'.")
    flip: bool = setting(False, "Mirror images at random. Only for classes that a mirror cannot change.")
