"""A fitted model, in memory and on disk."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
from scipy.sparse import csr_array
from torch import Tensor, nn

import semisup
from semisup.base.atomic import write_files_atomically
from semisup.base.clock import Clock
from semisup.base.errors import InputError, warn
from semisup.base.ownership import CHECKSUM_PLACEHOLDER, embed_checksum
from semisup.base.packing import pack, unpack
from semisup.base.placement import Placement
from semisup.base.processes import Processes
from semisup.data.inputs import Inputs
from semisup.data.labels import Classes
from semisup.data.nodes import read_new_nodes
from semisup.data.numbers import Numbers
from semisup.data.rows import Preparation, Rows
from semisup.data.schema import Schema
from semisup.estimators.model_directory import DESCRIPTION, WEIGHTS, check_model_directory, read_model_files
from semisup.learners.intervals import Errors
from semisup.learners.retention import describe_retained_data
from semisup.networks.predictor import Predictor

FORMAT_VERSION = 2
_PARTS = {"schema": "schema", "classes": "labels", "preparation": "preparation", "predictor": "predictor"}
"""Their keys in the file, and their fields."""
_ROWS_PER_PASS = 16_384
_ALONE = Processes()


class Predicted(NamedTuple):
    values: np.ndarray
    """(rows, classes) probabilities, or a number for each row."""
    novelty: np.ndarray

    @classmethod
    def joined(cls, parts: list["Predicted"]) -> "Predicted":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass
class Model:
    task: str
    schema: Schema
    labels: Classes | Numbers
    preparation: Preparation
    predictor: Predictor
    settings: dict[str, Any]
    """Every resolved setting: fitting with these gives the same model."""
    training: dict[str, Any]
    columns: dict[str, Any] = field(default_factory=dict)
    """The label, id and dropped columns of the file that the command line trained on."""
    placement: Placement = field(default_factory=Placement)
    errors: Errors | None = None

    @property
    def classes(self) -> Classes:
        assert isinstance(self.labels, Classes)
        return self.labels

    @property
    def numbers(self) -> Numbers:
        assert isinstance(self.labels, Numbers)
        return self.labels

    def read(self, X: Any, edges: Any) -> tuple[Inputs, csr_array | None]:
        return (self.schema.read(X), None) if edges is None else read_new_nodes(self.schema, X, edges)

    def predict(
        self, inputs: Inputs, clock: Clock, adjacency: csr_array | None = None, processes: Processes = _ALONE
    ) -> Predicted:
        """Rows without edges go in passes, so that the prepared rows of a large input are never all in memory."""

        def of_rows(some: Inputs) -> Predicted:
            return self.predict_prepared(self.preparation.prepare(some, self.placement, clock).linked(adjacency), clock)

        def in_passes(rows: np.ndarray) -> Predicted:
            starts = range(0, len(rows), _ROWS_PER_PASS)
            return Predicted.joined([of_rows(inputs.take(rows[start : start + _ROWS_PER_PASS])) for start in starts])

        return Predicted.joined(processes.split(len(inputs), in_passes)) if adjacency is None else of_rows(inputs)

    def predict_prepared(self, rows: Rows, clock: Clock, processes: Processes = _ALONE) -> Predicted:
        def of_stretch(positions: np.ndarray) -> Predicted:
            own = (
                rows
                if len(positions) == len(rows)
                else replace(rows, values=rows.values[positions[0] : positions[-1] + 1])
            )
            with self.placement.serving_graphs():
                scores, novelty = self.predictor.scores_and_novelty(own.to(self.placement.device), clock)
            return Predicted(self.labels.decode(scores), novelty.numpy())

        return Predicted.joined((processes if rows.nodes is None else _ALONE).split(len(rows), of_stretch))

    def place(self, placement: Placement) -> None:
        self.placement = placement
        self.predictor.place(placement)

    def write(self, directory: Path, outputs: dict[str, Any] | None = None) -> None:
        """Write the two files into a staging directory. `outputs` records the files that `fit` writes beside them."""
        if message := describe_retained_data(self.predictor):
            warn(message)
        tensors: dict[str, Tensor] = {}
        parts = {key: pack(getattr(self, name), tensors, key) for key, name in _PARTS.items()}
        parts["errors"] = pack(self.errors, tensors, "errors")
        weights = safetensors.torch.save(tensors)
        description = {
            "format": "semisup",
            "format_version": FORMAT_VERSION,
            "semisup_version": semisup.__version__,
            "checksum": CHECKSUM_PLACEHOLDER,
            "task": self.task,
            "settings": self.settings,
            "training": self.training,
            "columns": self.columns,
            "weights_sha256": hashlib.sha256(weights).hexdigest(),
            **({"outputs": outputs} if outputs else {}),
            **parts,
        }
        (directory / WEIGHTS).write_bytes(weights)
        (directory / DESCRIPTION).write_bytes(
            embed_checksum(json.dumps(description, indent=1, default=_plain).encode())
        )

    def save(self, directory: Path) -> None:
        previous_description = check_model_directory(directory)
        with write_files_atomically(directory) as staging_directory:
            # An earlier fit's files stay in the directory, so the record that a later fit checks them by stays too.
            self.write(staging_directory, previous_description.get("outputs"))


def read_model(folder: Path, module: nn.Module | None) -> Model:
    description, weights = read_model_files(folder, FORMAT_VERSION)
    tensors = safetensors.torch.load(weights)
    try:
        version, supplied = description["format_version"], {"module": module, "beside": folder.resolve()}
        parts = {name: unpack(description[key], tensors, version, **supplied) for key, name in _PARTS.items()}
        parts["errors"] = unpack(description.get("errors"), tensors, version)
        return Model(**parts, **{name: description[name] for name in ("task", "settings", "training", "columns")})
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / DESCRIPTION} is damaged or from a newer semisup ({error}).") from None


def _plain(value: Any) -> Any:
    """Settings are a record: what JSON has no type for is written as text."""
    return value.item() if isinstance(value, np.number | np.bool) else str(value)
