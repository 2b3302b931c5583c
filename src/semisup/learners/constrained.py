"""Giving each row a cluster without breaking a constraint."""

import numpy as np
import scipy.sparse
import torch
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from semisup.base.errors import InputError, listed
from semisup.data.constraints import Constraints

_MOST_BRANCHES = 1000


def assign_keeping(costs: Tensor, constraints: Constraints) -> Tensor:
    """A cheap cluster for each row that breaks no constraint.

    Joined rows move as one group. Groups choose in turn, those first that have most to lose, each taking the cheapest
    cluster still open to it. Where that runs into a dead end, an integer program decides.
    """
    groups, pinned = torch.from_numpy(constraints.groups), torch.from_numpy(constraints.pinned)
    costs = only_pinned(costs.new_zeros(len(pinned), costs.shape[1]).index_add_(0, groups, costs), pinned)
    clusters = costs.min(1).indices
    if len(constraints.apart):
        involved, pairs = torch.from_numpy(constraints.apart).unique(return_inverse=True)
        chosen, stuck = _greedy(costs[involved], pairs)
        if stuck.any():
            links = scipy.sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T.int().numpy())), (len(involved),) * 2)
            parts = torch.from_numpy(connected_components(links, directed=False)[1])
            tangled = torch.isin(parts, parts[stuck])
            exact = _exact(costs[involved[tangled]], (tangled.cumsum(0) - 1)[pairs[tangled[pairs[:, 0]]]])
            if exact is None:
                among = np.isin(constraints.groups[constraints.cannot[:, 0]], involved[tangled])
                raise InputError(
                    f"No way was found to keep these cannot-link pairs with {costs.shape[1]} clusters: "
                    f"{listed(map(tuple, constraints.cannot[among].tolist()), 8)}. Ask for more clusters, remove "
                    "pairs, or use 'pck-means', which may break some."
                )
            chosen[tangled] = exact
        clusters[involved] = chosen
    return _with_none_empty(clusters, costs, groups.bincount(minlength=len(pinned)) > 0)[groups]


def _with_none_empty(clusters: Tensor, costs: Tensor, has_rows: Tensor) -> Tensor:
    """An empty cluster takes the group that loses least by it. Alone there, that breaks no pair."""
    for empty in (clusters[has_rows].bincount(minlength=costs.shape[1]) == 0).nonzero()[:, 0]:
        can_leave = has_rows & (clusters[has_rows].bincount(minlength=costs.shape[1])[clusters] > 1)
        loss, group = (costs[:, empty] - costs.gather(1, clusters[:, None])[:, 0]).where(can_leave, torch.inf).min(0)
        if loss.isfinite():
            clusters[group] = empty
    return clusters


def only_pinned(costs: Tensor, pinned: Tensor) -> Tensor:
    """Rows that are pinned to a cluster, and not -1, get an endless cost for all others."""
    return costs.masked_fill((pinned[:, None] >= 0) & (pinned[:, None] != torch.arange(costs.shape[1])), torch.inf)


def _greedy(costs: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """All choose at once, again and again, heeding only earlier groups. That settles on what taking turns gives."""
    cheapest = costs.topk(min(2, costs.shape[1]), largest=False).values
    turn = (cheapest[:, 0] - cheapest[:, -1]).argsort(stable=True).argsort()
    earlier, later = pairs.gather(1, turn[pairs].argsort(1)).T
    chosen = costs.argmin(1)
    while True:
        price, choice = costs.index_put((later, chosen[earlier]), costs.new_tensor(torch.inf)).min(1)
        if torch.equal(choice, chosen):
            return chosen, price.isinf()
        chosen = choice


def _exact(costs: Tensor, pairs: Tensor) -> Tensor | None:
    count, clusters = costs.shape
    ends = np.arange(len(pairs)).repeat(2), pairs.flatten().numpy()
    shared = scipy.sparse.kron(scipy.sparse.csr_array((np.ones(pairs.numel()), ends)), scipy.sparse.eye_array(clusters))
    one_each = scipy.sparse.kron(scipy.sparse.eye_array(count), np.ones((1, clusters)))
    found = milp(
        (costs - costs.amin(1, True)).nan_to_num(posinf=0).flatten().double().numpy(),
        integrality=1,
        bounds=Bounds(0, costs.isfinite().flatten().double().numpy()),
        constraints=[LinearConstraint(one_each, 1, 1), LinearConstraint(shared, 0, 1)],
        options={"node_limit": _MOST_BRANCHES, "mip_rel_gap": 0.05},
    )
    return None if found.x is None else torch.from_numpy(found.x).view(count, clusters).argmax(1)
