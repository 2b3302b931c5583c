"""Labels spread over a graph. `seeds` is (nodes, classes): one-hot on labelled nodes and zero elsewhere."""

from collections.abc import Callable

import scipy.sparse.csgraph
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from semisup.base.placement import graph_device
from semisup.graphs.graph import Graph
from semisup.graphs.operators import diffuse, symmetric
from semisup.graphs.sparse import Sparse

_TOLERANCE = {torch.float32: 1e-4, torch.float64: 1e-8}


def seeds_of(targets: Tensor, classes: int) -> Tensor:
    """From class numbers, where -1 is unlabelled."""
    return F.one_hot(targets + 1, classes + 1)[:, 1:].float()


def conjugate_gradient(operator: Callable[[Tensor], Tensor], right: Tensor, most_steps: int) -> Tensor:
    """Solve `operator(x) = right` for all columns at once. The operator is symmetric and positive."""
    solution, residual, direction = torch.zeros_like(right), right.clone(), right.clone()
    error = residual.square().sum(0)
    enough = error * _TOLERANCE[right.dtype] ** 2
    for _ in range(most_steps):
        if not (active := error > enough).any():
            break
        image = operator(direction)
        step = torch.where(active, error / (direction * image).sum(0), 0)
        solution.addcmul_(direction, step)
        residual.addcmul_(image, step, value=-1)
        before, error = error, residual.square().sum(0)
        direction = torch.addcmul(residual, direction, torch.where(active, error / before, 0))
    return solution


def solve_laplacian(
    graph: Graph, right: Tensor, most_steps: int, alpha: float = 1.0, free: Tensor | None = None
) -> Tensor:
    """Solve (D - alpha A) x = right on the `free` nodes, with x = 0 on the others."""
    # With degrees of less precision than the solver's, D - A is not quite singular, and each column drifts off.
    graph = Graph(graph.adjacency.astype(right.numpy().dtype, copy=False))
    degrees = graph.degrees
    scale = torch.where(degrees > 0 if free is None else (degrees > 0) & free[:, None], degrees.rsqrt(), 0)
    # Scaling both sides by the degrees makes the system well conditioned.
    scale, right, summed = scale.to(graph_device()), right.to(graph_device()), graph.summing_on(graph_device())
    solution = conjugate_gradient(
        lambda x: torch.addcmul(x, summed(scale * x), scale, value=-alpha), scale * right, most_steps
    )
    return (scale * solution).cpu()


def harmonic(graph: Graph, seeds: Tensor, most_steps: int, labeled: Tensor | None = None) -> Tensor:
    """Labelled nodes are fixed, and every other node is the mean of its neighbours."""
    free = ~(seeds.any(1) if labeled is None else labeled)
    return seeds + solve_laplacian(graph, graph.sum(seeds), most_steps, free=free)


def harmonic_numbers(graph: Graph, targets: Tensor, most_steps: int) -> Tensor:
    """The same for standard scores, with NaN where there is none. A node that no label reaches gets their mean, 0."""
    return harmonic(graph, targets.nan_to_num().double()[:, None], most_steps, ~targets.isnan()).float()


def spread(graph: Graph, seeds: Tensor, alpha: float, most_steps: int) -> Tensor:
    """(1 - alpha) (I - alpha S)⁻¹ seeds, with S the symmetrically normalised adjacency."""
    root = graph.degrees.to(seeds.dtype).sqrt()
    return (1 - alpha) * torch.where(root > 0, root * solve_laplacian(graph, root * seeds, most_steps, alpha), seeds)


def poisson(graph: Graph, seeds: Tensor, most_steps: int) -> Tensor:
    """Labels are sources, less their mean in each connected part, which is what makes a solution exist."""
    labeled = seeds.any(1, keepdim=True).to(seeds.dtype)
    return solve_laplacian(graph, labeled * (seeds - part_means(graph, seeds, labeled)), most_steps)


def damped_poisson(graph: Graph, seeds: Tensor, alpha: float) -> Tensor:
    """Every class has the same say. With `alpha` under 1, there is a solution even on a graph in several parts."""
    labeled, sources = seeds.any(1), seeds / seeds.sum(0)
    sources[labeled] -= sources[labeled].mean(0)
    return solve_laplacian(graph, sources, 40, alpha)


def part_means(graph: Graph, values: Tensor, weights: Tensor) -> Tensor:
    """For each node, the weighted mean of `values` over its connected part, or 0 where that has no weight."""
    count, parts = scipy.sparse.csgraph.connected_components(graph.adjacency, directed=False)
    part = torch.from_numpy(parts).long()
    sums, totals = (x.new_zeros(count, x.shape[1]).index_add_(0, part, x) for x in (values * weights, weights))
    return (sums / totals.clamp(min=1e-20))[part]


def correct_and_smooth(
    adjacency: csr_array, guesses: Tensor, seeds: Tensor, correct_alpha: float, smooth_alpha: float, hops: int
) -> Tensor:
    """Spread the labelled nodes' errors and add them to the probabilities `guesses`, then spread those."""
    operators, labeled = [Sparse.of(symmetric(adjacency))] * hops, seeds.any(1, keepdim=True)
    errors = labeled * (seeds - guesses)
    spread_errors = diffuse(operators, errors, 1 - correct_alpha)
    usual_size = errors.abs().sum() / labeled.sum().clamp(min=1)
    corrected = guesses + usual_size * F.normalize(spread_errors, p=1, eps=1e-30)
    return diffuse(operators, seeds.where(labeled, corrected), 1 - smooth_alpha)
