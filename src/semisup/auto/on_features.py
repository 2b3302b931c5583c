"""`auto` on fixed features: linear, tree and graph models."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from semisup.auto.contest import Contest, Entrant
from semisup.auto.embeddings import ClusterLearner
from semisup.auto.manifolds import ManifoldLearner
from semisup.auto.on_edges import EdgeLearner
from semisup.auto.pool import (
    FEWEST_UNLABELED,
    Guess,
    Pool,
    are_embeddings,
    has_few_labels,
    has_small_score_matrix,
    ramp,
)
from semisup.data.rows import evenly
from semisup.engine.run import Run
from semisup.graphs.graph import Graph
from semisup.learners.scikit import fit_learner, usual_learner

_ENOUGH_HELD_OUT = 1000
_NAMES = {"logistic": "logistic regression", "trees": "extra trees"}


class FeatureContest:
    def __init__(self, run: Run, most_rows: int) -> None:
        self.run, data, rows = run, run.data, run.data.rows
        self.labeled, self.unlabeled = data.labeled, evenly(data.without_label(), most_rows)
        self.pool = Pool(rows, torch.cat([self.labeled, self.unlabeled]), data.task.outputs, data.class_prior)
        alone, self.seconds = run.timed(lambda: _fit_alone(run, self.labeled, self.pool))
        self.edges = None if rows.nodes is None else EdgeLearner(self.pool, alone[0].predictor.scores(rows))
        # Nearest neighbours add little beside good edges, and their cost grows with the rows squared.
        count = len(self.labeled)
        few_labels = has_few_labels(count, len(self.unlabeled)) and count <= most_rows
        few_labels &= has_small_score_matrix(len(self.pool.index), self.pool.classes)
        wanted = few_labels and not (self.edges and self.edges.neighbors_are_alike)
        self.learner = _graph_learner(self.pool) if wanted else None
        self.contest, seconds = run.timed(lambda: self._entered(torch.ones(count, dtype=torch.bool), alone))
        # Distilling takes about two labels-only fits, and less than one of the graph model.
        distilling_seconds = 0.0 if self.edges else 2 * self.seconds + seconds / 2
        self.seconds += seconds
        run.reserve_time_for(*(each.predictor for each in self.contest.entrants), extra_seconds=distilling_seconds)

    def cross_validate(self, folds: int) -> None:
        run, labeled, targets = self.run, self.labeled, self.run.data.targets[self.labeled]
        held_out = run.data.folds(folds, run.seed, _ENOUGH_HELD_OUT)
        for fold in run.rounds(len(held_out), self.seconds, "cross-validating"):
            held = held_out[fold]
            kept = torch.ones_like(targets, dtype=torch.bool).index_fill_(0, held, False)
            alone = _fit_alone(run, labeled[kept], self.pool)
            guess, by_edges = self._with_unlabeled(kept, alone)
            scores = [*(e.pool for e in alone), *([guess.scores] if guess else []), *(e.pool for e in by_edges)]
            self.contest.record(labeled[held], targets[held], [own[held] for own in scores])

    def refit_without(self, rows: Tensor) -> bool:
        """Whether there was time. The held-out scores stay, since without the wrong labels they would flatter."""
        for _ in self.run.rounds(1, self.seconds, "leaving out wrong labels"):
            kept = ~torch.isin(self.labeled, rows)
            self.pool.given_counts = self.run.data.label_counts()
            fresh = self._entered(kept, _fit_alone(self.run, self.labeled[kept], self.pool))
            for entrant, before in zip(fresh.entrants, self.contest.entrants, strict=True):
                entrant.held_out = before.held_out
            self.contest = replace(fresh, held_rows=self.contest.held_rows, held_targets=self.contest.held_targets)
            return True
        return False

    def _entered(self, kept: Tensor, alone: list[Entrant]) -> Contest:
        guess, by_edges = self._with_unlabeled(kept, alone)
        contest = Contest(alone, by_edges, pool_was_seen=len(self.unlabeled) < FEWEST_UNLABELED)
        if guess is not None:
            contest.semi.insert(0, self._by_neighbors(guess))
            contest.expected_accuracy = None if self.edges else guess.expected_accuracy
            contest.familiarity = _familiarity(guess.graph, len(kept), self.run.data.get_groups(self.labeled))
        for entrant in contest.entrants if not contest.pool_was_seen else []:
            entrant.pool = entrant.pool[len(kept) :]
        return contest

    def _with_unlabeled(self, kept: Tensor, alone: list[Entrant]) -> tuple[Guess | None, list[Entrant]]:
        """With only the `kept` labels: the nearest neighbours' guess, and the models of the edges."""
        data = self.run.data
        known = torch.cat([data.targets[self.labeled].where(kept, -1), torch.full_like(self.unlabeled, -1)])
        guess = self.learner.guess(known, _mean_scores([entrant.pool for entrant in alone])) if self.learner else None
        if self.edges is None:
            return guess, []
        own = self._by_neighbors(guess) if guess and guess.leaning > 0 and len(known) == len(data.rows) else alone[0]
        return guess, self.edges.entrants(known, own)

    def _by_neighbors(self, guess: Guess) -> Entrant:
        assert self.learner is not None
        return Entrant(self.learner.description, self.learner.predictor(guess), guess.scores, guess.leaning)


def _fit_alone(run: Run, labeled: Tensor, pool: Pool) -> list[Entrant]:
    rows, targets, entrants = pool.rows, run.data.targets[labeled], []
    uses_trees = rows.form in ("columns", "pixels") and has_small_score_matrix(len(run.data.labeled), pool.classes)
    for name in ["logistic", "trees"] if uses_trees else ["logistic"]:
        model = fit_learner(usual_learner(name, rows, labeled, targets, run.seed), rows, labeled, targets)
        entrants.append(Entrant(_NAMES[name], model, model.scores(rows, pool.index)))
    return entrants


def _graph_learner(pool: Pool) -> ClusterLearner | ManifoldLearner:
    return ClusterLearner(pool) if are_embeddings(pool.rows) else ManifoldLearner(pool)


def _mean_scores(scores: list[Tensor]) -> Tensor:
    total = scores[0].softmax(-1)
    for logits in scores[1:]:
        total += logits.softmax(-1)
    return total.div_(len(scores)).log_()


def _familiarity(graph: Graph, labeled: int, groups: np.ndarray | None) -> float:
    """Labelled rows that were drawn from the same source as the rest have each other as neighbours only by chance.

    Links within one of `groups`, such as between duplicates, do not count.
    """
    links = graph.adjacency[:labeled].tocoo()
    among_labeled = links.col < labeled
    counted = np.ones_like(among_labeled)
    if groups is not None:
        counted[among_labeled] = groups[links.row[among_labeled]] != groups[links.col[among_labeled]]
    by_chance = labeled / len(graph)
    among_themselves = float(links.data[among_labeled & counted].sum() / (links.data[counted].sum() + 1e-12))
    return 1 - ramp((among_themselves - by_chance) / (1 - by_chance), 0.15, 0.35)
