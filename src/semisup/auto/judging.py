"""From a contest to one calibrated predictor, and an honest estimate of how good it is."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from semisup.auto.contest import Contest
from semisup.auto.estimate import FEWEST_LABELS, Z_SCORE, Estimate, Holdout
from semisup.auto.pool import ramp
from semisup.auto.weighting import Weighting, compute_accuracy_bounds, is_random_sample
from semisup.data.dataset import Dataset
from semisup.data.rows import evenly
from semisup.learners.blend import Blend, doubted
from semisup.losses.targets import bias_for_shares

_SAMPLE, _MAX_SAMPLE_VALUES = 3000, 2**22
_MIN_FAMILIARITY = 0.5
_EVIDENCE = 1.5
"""Log-odds per unit of Brier score. Low, because cross-validation on a few dozen labels is mostly noise."""
_NEGLIGIBLE = 0.08
_HOLDOUT_ROW_EFFICIENCY = 0.65
"""Folds share most of their labels, so their errors are not independent."""
_EXPECTATION_LABELS = 80
_DOUBT_PER_ERROR = 0.1


class Judgement:
    def __init__(self, contest: Contest, data: Dataset, logit_adjustment: float = 0.0) -> None:
        self.contest, self.data, self.classes, prior = contest, data, data.task.outputs, data.class_prior
        self.targets = torch.cat([torch.zeros(0, dtype=torch.long), *contest.held_targets])
        self.rows = torch.cat([self.targets[:0], *contest.held_rows])
        pool, held = self._comparable_scores()

        count = len(contest.alone)
        self.alone_weights, alone_held = self._weigh(held[:count], 0.0)
        alone_pool = torch.einsum("e,erc->rc", self.alone_weights, pool[:count])
        bias = self._share_bias(alone_held, alone_pool) if prior is None else torch.zeros(self.classes)
        self.weights, self.held, scores = self.alone_weights, alone_held + bias, alone_pool + bias
        for number, entrant in enumerate(contest.semi, count):
            leaning = entrant.leaning - 10 * (1 - contest.familiarity)
            pair, self.held = self._weigh(torch.stack([self.held, held[number] + entrant.adds * self.held]), leaning)
            kept = 1.0 if entrant.adds else pair[0]
            self.weights = torch.cat([kept * self.weights, pair[1:]])
            bias, scores = kept * bias, kept * scores + pair[1] * pool[number]
        self.trust = min(1.0, float(self.weights[count:].sum()))
        self.alone_bias = torch.zeros(self.classes)
        if prior is not None:  # the baseline gets it too, or its gain would be credited to the unlabelled rows
            self.alone_bias = bias_for_shares(alone_pool, prior)
            alone_held, alone_pool = alone_held + self.alone_bias, alone_pool + self.alone_bias
            shift = bias_for_shares(scores, prior)
            bias, scores, self.held = bias + shift, scores + shift, self.held + shift

        self.shares = _count_predicted_shares(scores)
        self.estimate = self._estimate_accuracy(self.held, scores, alone_held, alone_pool)
        accuracy = self._believed_accuracy()
        self.doubt = _DOUBT_PER_ERROR * (1 - accuracy)
        self.sharpness = sharpness_for(scores, accuracy, self.doubt)
        if logit_adjustment:  # the estimate is of the model that is returned
            shift = -logit_adjustment * self.shares.log() / self.sharpness
            bias = bias + shift
            self.estimate = self._estimate_accuracy(self.held + shift, scores + shift, alone_held, alone_pool)
        self.bias = bias * self.sharpness

    def predictor(self) -> Blend:
        factors = (self.sharpness * self.weights * self.scales).tolist()
        used = [
            (entrant.predictor, factor)
            for entrant, factor in zip(self.contest.entrants, factors, strict=True)
            if factor
        ]
        return Blend([member for member, _ in used], [factor for _, factor in used], self.bias, self.doubt)

    def labels_alone(self) -> Blend | None:
        if not self.contest.has_fair_baseline:
            return None
        factors = (self.alone_weights * self.scales[: len(self.alone_weights)]).tolist()
        return Blend([entrant.predictor for entrant in self.contest.alone], factors, self.alone_bias)

    def findings(self) -> dict[str, Any]:
        """What the report says, as plain values."""
        entrants, probabilities = self.contest.entrants, doubted(self.sharpness * self.held, self.doubt)
        confidence, guess = probabilities.max(-1)
        rows = self.rows
        given = probabilities.gather(1, self.targets[:, None])[:, 0]
        doubtful = [
            i for i in given.argsort().tolist() if rows[i] >= 0 and confidence[i] > max(0.5, 4 * float(given[i]))
        ]
        return {
            "estimate": self.estimate and vars(self.estimate),
            "models": [
                {"name": e.name, "weight": round(w, 3)} for e, w in zip(entrants, self.weights.tolist(), strict=True)
            ],
            "unlabeled_weight": round(self.trust, 3),
            "unlabeled_rows_look_foreign": self.contest.familiarity < _MIN_FAMILIARITY,
            "class_shares": [round(share, 4) for share in self.shares.tolist()],
            "doubtful_labels": [
                {"row": int(rows[i]), "guess": int(guess[i]), "confidence": round(float(confidence[i]), 3)}
                for i in doubtful
            ],
        }

    def _comparable_scores(self) -> tuple[Tensor, Tensor]:
        """Each entrant's scores for the pool and the held-out rows, scaled so that all are equally sure.

        They can then be compared by a smooth measure, and blended by their weights alone.
        """
        entrants = self.contest.entrants
        sample = evenly(torch.arange(len(entrants[0].pool)), min(_SAMPLE, _MAX_SAMPLE_VALUES // self.classes))
        pool = torch.stack([entrant.pool[sample] for entrant in entrants])
        held = torch.stack([torch.cat([pool[0, :0], *entrant.held_out]) for entrant in entrants])
        if self.contest.pool_was_seen and len(self.targets) >= FEWEST_LABELS:
            pool = held
        most_right = float((held.argmax(-1) == self.targets).sum(1).max())
        confidence = min(0.9, max((most_right + 8) / (len(self.targets) + 10), 0.4 + 0.6 / self.classes))
        self.scales = torch.tensor(
            [1.0 if e.adds else sharpness_for(own, confidence) for e, own in zip(entrants, pool, strict=True)]
        )
        return pool * self.scales[:, None, None], held * self.scales[:, None, None]

    def _estimate_accuracy(
        self, holdout_logits: Tensor, pool_logits: Tensor, baseline_holdout_logits: Tensor, baseline_pool_logits: Tensor
    ) -> Estimate | None:
        """Only held-out labels are evidence. The pool supplies its predicted classes, never its confidence."""
        if (scored := ~self.data.is_suggested(self.rows)).sum() < FEWEST_LABELS:
            return None
        indices, true_labels = self.rows[scored], self.targets[scored].numpy()
        predictions, baseline = (
            logits.argmax(1)[scored].numpy() for logits in (holdout_logits, baseline_holdout_logits)
        )
        prior, predicted_shares = self.data.class_prior, _count_predicted_shares(pool_logits).double().numpy()
        has_pool = not self.contest.pool_was_seen and self.contest.familiarity >= _MIN_FAMILIARITY
        if prior is not None:
            weighting = Weighting.from_prior(true_labels, prior.double().numpy())
        elif has_pool and not self._is_random_sample(scored, baseline_holdout_logits, baseline_pool_logits):
            weighting = Weighting.from_predictions(true_labels, predictions, predicted_shares)
        else:
            # A class's only label is in no fold. Held out, it would be an error, and it stands for the unseen classes.
            singletons = self._sample_singletons(int((indices >= 0).sum()))
            indices, labels = torch.cat([indices, singletons]), self.data.targets[singletons].numpy()
            true_labels = np.concatenate([true_labels, labels])
            predictions, baseline = (np.concatenate([x, (labels + 1) % self.classes]) for x in (predictions, baseline))
            weighting = Weighting.from_labels(len(indices))
        holdout = Holdout(true_labels, self.classes, weighting, self.data.get_groups(indices), _HOLDOUT_ROW_EFFICIENCY)
        estimate = holdout.compute_estimate(predictions, baseline if self.contest.has_fair_baseline else None)
        if estimate is not None and prior is not None and has_pool:
            estimate.accuracy, estimate.interval = self._bound(estimate.accuracy, estimate.interval, pool_logits, prior)
            if estimate.labels_alone is not None and estimate.labels_alone_interval is not None:
                estimate.labels_alone, estimate.labels_alone_interval = self._bound(
                    estimate.labels_alone, estimate.labels_alone_interval, baseline_pool_logits, prior
                )
        return estimate

    def _bound(
        self, accuracy: float, interval: list[float], pool_logits: Tensor, prior: Tensor
    ) -> tuple[float, list[float]]:
        """Restrict an accuracy and its interval to what `prior` and the predictions for the pool allow."""
        low, high = compute_accuracy_bounds(prior.numpy(), _count_predicted_shares(pool_logits).numpy())
        # The pool is a sample, and the prior may describe all rows, not only the unlabelled ones.
        margin = Z_SCORE * math.sqrt(float((prior * (1 - prior)).max()) / len(pool_logits))
        margin += len(self.data.labeled) / len(self.data.rows) / self.classes
        accuracy_in_bounds = min(max(accuracy, low), high)
        ends = (np.array(interval) + accuracy_in_bounds - accuracy).clip(max(0, low - margin), min(1, high + margin))
        return round(accuracy_in_bounds, 4), ends.round(4).tolist()

    def _is_random_sample(self, mask: Tensor, holdout_logits: Tensor, pool_logits: Tensor) -> bool:
        """Whether the held-out rows in `mask` look like a random sample. With none, the training labels are judged."""
        labels, predictions = self.targets[mask], holdout_logits.argmax(1)[mask]
        if not len(labels):
            labels = predictions = self.data.targets[self.data.labeled[~self.data.is_suggested(self.data.labeled)]]
        counts, predicted_shares = labels.bincount(minlength=self.classes), _count_predicted_shares(pool_logits)
        return is_random_sample(counts.numpy(), predictions.numpy(), predicted_shares.double().numpy())

    def _sample_singletons(self, holdout_count: int) -> Tensor:
        """Return the indices of rows that are their class's only label, at the rate at which others were held out."""
        indices = self.data.labeled[~self.data.is_suggested(self.data.labeled)]
        is_singleton = self.data.label_counts()[self.data.targets[indices]] == 1
        rate = holdout_count / max(1, int((~is_singleton).sum()))
        return evenly(indices[is_singleton], round(rate * int(is_singleton.sum())))

    def _weigh(self, held: Tensor, leaning: float) -> tuple[Tensor, Tensor]:
        """The weights of one or two entrants, and their blended held-out scores.

        Each row is blended by the weights that the other rows support, so that it stays held out.
        """
        if len(held) == 1:
            return torch.ones(1), held[0]
        errors = held.softmax(-1)
        errors[:, torch.arange(len(self.targets)), self.targets] -= 1
        errors = errors.square_().sum(-1)
        gains = _EVIDENCE * (errors[0] - errors[1])
        second, others = _snapped(leaning + gains.sum()), _snapped(leaning + gains.sum() - gains)
        return torch.stack([1 - second, second]), torch.lerp(held[0], held[1], others[:, None])

    def _share_bias(self, holdout_logits: Tensor, scores: Tensor) -> Tensor:
        """One step of Saerens et al.'s (2002) estimate: more would amplify a weak model's own bias.

        A random sample has the right shares already. There the step would only add false positives to a rare class.
        """
        is_sampled = (self.rows >= 0) & ~self.data.is_suggested(self.rows)
        if not self.contest.semi or self._is_random_sample(is_sampled, holdout_logits, scores):
            return torch.zeros(self.classes)
        label_shares = self.data.label_counts() / len(self.data.labeled)
        return ramp(self.contest.familiarity, 0.7, 1) * ((scores.softmax(-1).mean(0) + 1e-6) / label_shares).log()

    def _believed_accuracy(self) -> float:
        """The held-out accuracy, drawn towards what the graph suggests, or weakly towards a middling value."""
        expected, strength = (0.75 + 0.25 / self.classes) * 0.9, 2.0
        if self.contest.expected_accuracy is not None and self.trust > 0.5:
            expected, strength = self.contest.expected_accuracy, _EXPECTATION_LABELS
        seen = len(self.targets)
        right = seen * self.estimate.accuracy if self.estimate else float((self.held.argmax(1) == self.targets).sum())
        return max((right + strength * expected) / (seen + strength), 1.1 / self.classes)


def _count_predicted_shares(logits: Tensor) -> Tensor:
    return (logits.argmax(1).bincount(minlength=logits.shape[1]) + 1) / (len(logits) + logits.shape[1])


def sharpness_for(scores: Tensor, confidence: float, doubt: float = 0.0) -> float:
    """The factor on `scores` that makes their mean top probability `confidence`."""
    spread = float((scores - scores.mean(1, keepdim=True)).std()) + 1e-6
    low, high = math.log(0.01 / spread), math.log(100 / spread)
    for _ in range(14):
        middle = (low + high) / 2
        too_sure = doubted(math.exp(middle) * scores, doubt).amax(1).mean() > confidence
        low, high = (low, middle) if too_sure else (middle, high)
    return math.exp(low)


def _snapped(log_odds: Tensor) -> Tensor:
    """A weight near 0 becomes 0, so that its model need not be kept or run."""
    return ((log_odds.sigmoid() - _NEGLIGIBLE) / (1 - 2 * _NEGLIGIBLE)).clamp(0, 1)
