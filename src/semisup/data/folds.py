"""Cross-validation folds over the labelled rows."""

import torch
from torch import Tensor


def deal_folds(
    targets: Tensor, count: int, seed: int, enough: int, groups: Tensor | None = None, train_only: Tensor | None = None
) -> list[Tensor]:
    """Return up to `count` folds of indices into `targets`, stratified by class, with no group split.

    Every fold leaves each class a training label. Later folds are omitted once `enough` rows are held out. A row in the
    boolean mask `train_only` is held out only together with another row of its group.
    """
    targets = torch.zeros(len(targets), dtype=torch.long) if targets.is_floating_point() else targets
    train_only = torch.zeros(len(targets), dtype=torch.bool) if train_only is None else train_only
    if groups is not None:
        return _split_groups(targets, count, seed, enough, groups.unique(return_inverse=True)[1], train_only)
    shuffled = torch.randperm(len(targets), generator=torch.Generator().manual_seed(seed))
    shuffled = shuffled[(targets.bincount()[targets[shuffled]] > 1) & ~train_only[shuffled]]
    by_class = shuffled[targets[shuffled].argsort(stable=True)]
    folds = [by_class[start::count] for start in range(min(count, len(by_class)))]
    return folds[: 1 + enough // len(folds[0])] if folds else []


def _split_groups(
    targets: Tensor, count: int, seed: int, enough: int, groups: Tensor, train_only: Tensor
) -> list[Tensor]:
    group_classes = torch.zeros(int(groups.max()) + 1, dtype=torch.long).scatter_reduce_(0, groups, targets, "amax")
    train_only_groups = groups[~train_only].bincount(minlength=len(group_classes)) == 0
    class_counts, folds = targets.bincount(), []
    for fold_groups in deal_folds(group_classes, count, seed, enough, train_only=train_only_groups):
        holdout = torch.isin(groups, fold_groups)
        emptied = (targets[holdout].bincount(minlength=len(class_counts)) == class_counts) & (class_counts > 0)
        for label in emptied.nonzero()[:, 0]:
            if holdout[targets == label].all():
                holdout &= groups != groups[targets == label][0]
        folds += [holdout.nonzero()[:, 0]] * bool(holdout.any())
    return folds
