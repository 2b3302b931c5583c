"""The names of clusters, of which labelled rows may give some."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from semisup.base.errors import InputError, warn
from semisup.base.packing import saved
from semisup.data.labels import UNLABELED, Classes, find_classes, refuse_measurements
from semisup.data.limits import check_classes


@saved("clusters")
@dataclass
class Clusters(Classes):
    """The seeds' labels, and then a name for each further cluster."""

    @classmethod
    def read(cls, y: Any, rows: int, unlabeled_value: Any, count: int | None) -> tuple["Clusters", np.ndarray]:
        seeds, codes = find_classes([None] * rows if y is None else y, rows, unlabeled_value)
        refuse_measurements(seeds.values, int((codes >= 0).sum()))
        if count is not None and count < len(seeds) and (codes >= 0).all():  # as scikit-learn's clusterers ignore y
            warn(f"Every row has a label, of more classes than the {count} clusters. The labels are not used.")
            return cls.read(None, rows, unlabeled_value, count)
        if count is None and len(seeds) < 2:
            raise InputError("Say how many clusters there are, with n_clusters (--clusters), or label a row of each.")
        count = len(seeds) if count is None else int(count)
        if count < len(seeds):
            raise InputError(
                f"The labels name {len(seeds)} classes, which is more than the {count} clusters asked for."
            )
        if count > rows:
            raise InputError(f"There are too few rows (n_samples={rows}) for {count} clusters.")
        check_classes(count)
        if count == len(seeds):
            return cls(seeds.values, seeds.dtype, unlabeled_value), codes
        if all(type(value) is int for value in seeds.values):
            first = max(seeds.values, default=-1) + 1
            return cls([*seeds.values, *range(first, first + count - len(seeds))], "<i8", unlabeled_value), codes
        names = list(seeds.numbering())
        further = (name for number in range(1, 2 * count) if (name := f"cluster {number}") not in names)
        return cls([*names, *further][:count], "|O", unlabeled_value), codes

    def encode(self, y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """True classes need not be named as the clusters are."""
        _, codes = find_classes(y, rows, self.unlabeled_value)
        if not len(labeled := np.flatnonzero(codes != UNLABELED)):
            raise InputError("None of the rows to score has a label.")
        return labeled, codes[labeled]
