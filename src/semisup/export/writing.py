"""Tracing a model, checking the trace against it, and writing the file."""

import contextlib
import copy
import json
import logging
import re
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import semisup
from semisup.base.atomic import check_writable, write_files_atomically
from semisup.base.errors import InputError, missing_extra, warn
from semisup.base.ownership import CHECKSUM_PLACEHOLDER, OverwriteError, embed_checksum, verify_checksum
from semisup.base.placement import Placement
from semisup.data.labels import Classes, as_text
from semisup.data.numbers import Numbers
from semisup.data.rows import Preparation, Rows
from semisup.data.schema import Schema
from semisup.export.inputs import Intake, intake_of
from semisup.export.traceable import Traced, traceable
from semisup.learners.retention import describe_retained_data
from semisup.networks.predictor import Predictor

INPUT = "input"
_TOLERANCE = 1e-4
# Version 0.3 embedded no checksum. This is the serialised key of its `semisup_version` metadata entry.
_LEGACY_METADATA = re.compile(rb"\x0a\x0fsemisup_version\x12")


def write_onnx(
    schema: Schema, preparation: Preparation, predictor: Predictor, labels: Classes | Numbers, path: Path
) -> None:
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"The output {path} must be a file whose name ends in .onnx.")
    check_writable(path.parent)
    _check_replaceable(path)
    intake, plain = intake_of(schema, preparation), copy.deepcopy(predictor)
    plain.place(Placement())
    whole = _Whole(intake, traceable(copy.deepcopy(plain)), labels).eval()
    if not all(map(find_spec, ("onnxscript", "onnxruntime"))):
        raise missing_extra("Export", "export")

    model = _traced(whole, intake.examples, "prediction" if isinstance(labels, Numbers) else "probabilities")
    metadata = {"input": json.dumps({"type": "float32", **intake.convention}), "semisup_version": semisup.__version__}
    if isinstance(labels, Classes):
        metadata["classes"] = json.dumps(labels.values, default=as_text)
    metadata["checksum"] = CHECKSUM_PLACEHOLDER
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=value)
    with torch.no_grad():
        expected = labels.decode(plain.scores(Rows(intake.module(intake.examples), intake.form)))
    _check(content := model.SerializeToString(), intake.examples.numpy(), expected, getattr(labels, "scale", 1.0))
    if message := describe_retained_data(predictor):
        warn(message)
    with write_files_atomically(path.parent) as staging_directory:
        (staging_directory / path.name).write_bytes(embed_checksum(content))
        _check_replaceable(path)


def _check_replaceable(path: Path) -> None:
    if path.exists():
        is_unchanged = verify_checksum(content := path.read_bytes())
        if not (_LEGACY_METADATA.search(content) if is_unchanged is None else is_unchanged):
            raise OverwriteError.for_path(path, "export")


class _Whole(nn.Module):
    def __init__(self, intake: Intake, predictor: Predictor, labels: Classes | Numbers) -> None:
        super().__init__()
        self.intake, self.form, self.predictor, self.labels = intake.module, intake.form, predictor, labels

    def forward(self, inputs: Tensor) -> Tensor:
        scores = self.predictor(Traced(self.intake(inputs), self.form), torch.zeros(1, dtype=torch.long))
        if isinstance(self.labels, Numbers):
            return (self.labels.center + self.labels.scale * scores[:, 0].double()).float()
        return scores.softmax(-1)


def _traced(whole: nn.Module, examples: Tensor, output: str) -> Any:
    options: dict[str, Any] = {"input_names": [INPUT], "output_names": [output], "dynamic_shapes": [{0: "rows"}]}
    try:
        with _quiet(), torch.no_grad():
            program = torch.onnx.export(whole, (examples[:3],), dynamo=True, verbose=False, **options)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"This model cannot be exported: PyTorch cannot trace it ({reason}).") from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # they record the source files' paths
        node.ClearField("metadata_props")
    return model


def _check(content: bytes, examples: np.ndarray, expected: np.ndarray, unit: float) -> None:
    import onnxruntime

    try:
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        found = np.concatenate([session.run(None, {INPUT: some})[0] for some in (examples[:1], examples[1:])])
    except Exception as error:  # the runtime's errors share no base class
        raise InputError(f"This model cannot be exported: ONNX Runtime cannot run it ({error}).") from error
    if found.shape != expected.shape or not np.allclose(found, expected, rtol=1e-6, atol=_TOLERANCE * unit):
        raise InputError("This model cannot be exported: ONNX Runtime would give other numbers than it does.")


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
