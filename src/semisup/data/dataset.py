"""What a method learns from."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from semisup.data.folds import deal_folds
from semisup.data.rows import Rows, evenly
from semisup.data.tasks import Task, is_labeled


@dataclass
class Dataset:
    rows: Rows
    targets: Tensor
    """One per row. Only those of `labeled` rows mean anything."""
    labeled: Tensor
    unlabeled: Tensor
    """Positions in `rows`. A fully labelled dataset lists all rows here too, so that every method runs."""
    task: Task
    class_prior: Tensor | None = None
    """The classes' shares among the unlabelled rows, if the user knows them."""
    validation: tuple[Rows, Tensor] | None = None
    rewritten: list[Rows] = field(default_factory=list)
    """Copies of `rows`, made from augmented texts."""
    column_groups: dict[str, list[int]] | None = None
    """For a table with names: each column's numbers in `rows.groups`."""
    allowed: Tensor | None = None
    """(rows, classes): whether the row may have the class, if the user knows of any that it may not."""
    groups: Tensor | None = None
    """For each row, a number that it shares with those that must be held out with it."""
    suggested_mask: Tensor | None = None
    """For each row, whether `suggest` chose it. Such rows are hard cases, so they train but are never scored."""
    derived: dict[str, Any] = field(default_factory=dict)
    """What a method has worked out from the whole data, so that a rehearsal and the run can share it."""

    def without_label(self) -> Tensor:
        """`unlabeled`, but empty if every row has a label."""
        return self.unlabeled[~is_labeled(self.targets[self.unlabeled])]

    def one_hot(self, targets: Tensor) -> Tensor:
        return self.task.as_predictions(targets)

    def label_counts(self) -> Tensor:
        return self.targets[self.labeled].bincount(minlength=self.task.outputs)

    def folds(self, count: int, seed: int, enough: int) -> list[Tensor]:
        """Positions in `labeled`."""
        groups = None if self.groups is None else self.groups[self.labeled]
        return deal_folds(self.targets[self.labeled], count, seed, enough, groups, self.is_suggested(self.labeled))

    def get_groups(self, indices: Tensor) -> np.ndarray | None:
        """Return the group of each of `indices`, in which -1 stands for a validation row with a group of its own."""
        if self.groups is None:
            return None
        return self.groups[indices].where(indices >= 0, -1 - torch.arange(len(indices))).numpy()

    def is_suggested(self, indices: Tensor) -> Tensor:
        """Return a boolean mask over `indices`, in which -1 stands for a validation row."""
        if self.suggested_mask is None:
            return torch.zeros(len(indices), dtype=torch.bool)
        return self.suggested_mask[indices] & (indices >= 0)

    def hiding(self, rows: Tensor) -> "Dataset":
        """The same data with these rows unlabelled."""
        targets, kept = self.targets.index_fill(0, rows, self.task.missing), ~torch.isin(self.labeled, rows)
        return replace(
            self, targets=targets, labeled=self.labeled[kept], unlabeled=torch.cat([self.without_label(), rows])
        )

    def expected_shares(self) -> Tensor:
        """The classes' shares as the user gave them, or else as the labels have them."""
        if self.class_prior is not None:
            return self.class_prior.clone()
        return self.label_counts() / len(self.labeled)

    def thinned(self, most: int) -> "Dataset":
        """The same data with at most `most` unlabelled rows, and a handful for validation."""
        validation = self.validation
        if validation is not None:
            few = evenly(torch.arange(len(validation[1])), 16)
            validation = validation[0].take(few), validation[1][few]
        return replace(self, unlabeled=evenly(self.unlabeled, most), validation=validation)

    def in_use(self) -> Tensor:
        return torch.cat([self.labeled, self.unlabeled]).unique()
