"""Choosing a representation, and preparing all rows in it."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from semisup.augment.choice import Augmentation
from semisup.auto.choosing import Resources, auto_choices, named_method_choices, pretrained_choice
from semisup.auto.representation import TFIDF, Representation
from semisup.auto.text_columns import TableWithText
from semisup.base.clock import Clock
from semisup.base.errors import BudgetError, InputError
from semisup.base.placement import Placement
from semisup.data.dataset import Dataset
from semisup.data.inputs import Inputs, Texts
from semisup.data.rows import Preparation, Rows
from semisup.data.tasks import CLUSTER, REGRESS, is_labeled
from semisup.engine.checkpoint import Checkpoint
from semisup.engine.recipe import Recipe
from semisup.estimators.options import Options
from semisup.estimators.problem import HeldOut, Problem
from semisup.estimators.rewriting import rewritten_texts
from semisup.methods.method import Method
from semisup.networks.blueprint import RAW
from semisup.networks.pretrained.encoders import Encoder
from semisup.networks.pretrained.frozen import FrozenFeatures

# A representation that has a cheaper fallback must leave the rest of a budget for training.
_SHARE_FOR_PREPARING = 0.8
_LEAST_LABELED_SHARE = 0.1


@dataclass
class Prepared:
    representation: Representation
    preparation: Preparation
    network: str | nn.Module | Encoder
    rows: Rows
    validation: Rows | None
    test: Rows | None


@dataclass
class Preparing:
    options: Options
    method: Method
    problem: Problem
    placement: Placement
    clock: Clock

    def candidates(self) -> list[Representation]:
        """Checked choices, best first."""
        finetune, size = self.options.finetune, self.options.image_size
        choices = [
            replace(c, finetune=c.finetune or finetune, image_size=size or c.image_size) for c in self._choices()
        ]
        for choice in choices:
            self._check(choice)
        return choices

    def _choices(self) -> list[Representation]:
        network, inputs = self.options.network, self.problem.inputs
        if network is not None:
            return [Representation(os.fspath(network) if isinstance(network, os.PathLike) else network)]
        if self.options.finetune:
            return [pretrained_choice(inputs)]
        if self.problem.adjacency is not None and not self.method.uses_features:  # so nothing is encoded in vain
            return [Representation(TFIDF if inputs.kind == "text" else RAW, reason="The method uses only the edges.")]
        if not self.method.is_automatic:
            return named_method_choices(inputs, self.method.trains_network(RAW))
        choices = auto_choices(inputs, Resources(self.placement, self.clock.budget))
        return [c if self._can_train(c) else named_method_choices(inputs, trains_network=False)[0] for c in choices]

    def _check(self, choice: Representation) -> None:
        kind, method = self.problem.inputs.kind, self.method
        on_pixels = kind == "images" and (choice.finetune or not choice.is_pretrained)
        if isinstance(method, Recipe):
            Augmentation.parse(method.augment).check(kind, on_pixels, self.problem.task.name != REGRESS)
        if method.needs_pixels and not on_pixels:
            raise InputError(f"The method {method.name!r} works on pixels. Set finetune, or leave network unset.")
        choice.check(kind)
        if not self._can_train(choice):
            raise InputError(
                f"The method {method.name!r} trains no network to make features here. Leave network unset, "
                "or name a pretrained encoder or 'tfidf', without finetune."
            )
        if self.options.finetune and kind == "text" and method.needs_continuous_rows:
            raise InputError(f"The method {method.name!r} cannot work on tokens. Leave finetune off.")

    def _can_train(self, choice: Representation) -> bool:
        """Whether the network that it leaves to train, if any, will be. Edges and clusters need fixed features."""
        along_edges = self.problem.adjacency is not None and self.method.uses_unlabeled
        fixed = along_edges or self.problem.task.name == CLUSTER
        return choice.trained == RAW or (not fixed and self.method.trains_network(choice.trained))

    def first_that_fits(self, candidates: list[Representation], checkpoint: Checkpoint) -> Prepared:
        """A resumed run keeps the choice that it started with."""
        chosen = checkpoint.entries.get("representation")
        for index, candidate in enumerate(candidates[:-1] if chosen is None else []):
            self.clock.share = _SHARE_FOR_PREPARING
            try:
                prepared = self._prepare(candidate)
            except BudgetError:
                prepared = None
            self.clock.share = 1.0
            if not checkpoint.processes.largest(prepared is None)[0] and prepared is not None:
                checkpoint.entries["representation"] = index
                return prepared
        return self._prepare(candidates[checkpoint.entries.setdefault("representation", -1)])

    def dataset(self, prepared: Prepared) -> Dataset:
        problem, device = self.problem, self.placement.device
        inputs, rows, targets = problem.inputs, prepared.rows, _targets(problem.codes)
        groups = None if problem.groups is None else torch.from_numpy(problem.groups)
        suggested_mask = torch.from_numpy(problem.suggested_mask)
        if not self.method.uses_unlabeled:
            suggested_mask = suggested_mask[problem.labeled]
            groups = None if groups is None else groups[problem.labeled]
            inputs = inputs.take(problem.labeled)
            rows, targets = rows.take(torch.from_numpy(problem.labeled)), targets[problem.labeled]
        labeled, unlabeled = is_labeled(targets).nonzero()[:, 0], (~is_labeled(targets)).nonzero()[:, 0]
        validation = None
        if prepared.validation is not None and problem.validation is not None:
            validation = prepared.validation.to(device), _targets(problem.validation.truth)
        knows = problem.allowed is not None and self.method.uses_unlabeled
        return Dataset(
            rows.to(device),
            targets,
            labeled,
            unlabeled if len(unlabeled) else labeled,
            problem.task,
            problem.class_prior,
            validation,
            [self._more_rows(prepared.preparation, texts).to(device) for texts in self._rewritten(inputs)],
            self._column_groups(prepared),
            torch.from_numpy(problem.allowed) if knows else None,
            groups,
            suggested_mask,
        )

    def _column_groups(self, prepared: Prepared) -> dict[str, list[int]] | None:
        names, groups = self.problem.schema.columns, prepared.rows.groups
        if names is None or groups is None:
            return None
        by_name = {name: [position] for position, name in enumerate(names)}
        if isinstance(table := prepared.preparation, TableWithText):
            # An encoder reads all free text together, and its features follow those of all the columns.
            encoded = groups[-len(table.space.center) :].tolist()
            by_name |= {names[position]: encoded for position in table.positions}
        return by_name

    def _rewritten(self, inputs: Inputs) -> list[Texts]:
        if not isinstance(inputs, Texts) or not isinstance(self.method, Recipe):
            return []
        return rewritten_texts(inputs, self.method, self.placement, self.clock)

    def _more_rows(self, preparation: Preparation, inputs: Any) -> Rows:
        if isinstance(preparation, FrozenFeatures):
            return preparation.prepare_cached(inputs, self.placement, self.clock)
        return preparation.prepare(inputs, self.placement, self.clock)

    def _prepare(self, representation: Representation) -> Prepared:
        problem, learn = self.problem, self.problem.labeled
        if self.method.uses_unlabeled:
            # Labelled rows are repeated, so that unlabelled ones on quite another scale cannot squash them.
            repeats = int(_LEAST_LABELED_SHARE * len(problem.inputs) / max(1, len(learn)))
            learn = np.concatenate([np.arange(len(problem.inputs)), learn.repeat(repeats)])
        held_out = problem.validation, problem.test
        later = sum(len(part.rows) for part in held_out if part and problem.adjacency is None)
        with self.clock.followed_by(later / len(problem.inputs)):  # held-out rows need their part of the time too
            preparation, rows, network = representation.fit(problem.inputs, learn, self.placement, self.clock)
        rows = rows.linked(problem.adjacency)

        def prepared(part: HeldOut) -> Rows:
            if isinstance(part.rows, np.ndarray):
                return rows.take(torch.from_numpy(part.rows))
            return self._more_rows(preparation, part.rows)

        validation, test = (None if part is None else prepared(part) for part in held_out)
        return Prepared(representation, preparation, network, rows, validation, test)


def _targets(codes: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(codes).to(torch.float32 if codes.dtype.kind == "f" else torch.long)
