"""The report's opening: how good the model is, and whether the unlabelled rows helped."""

from dataclasses import dataclass, field, replace
from typing import Any

from semisup.auto.estimate import FEWEST_LABELS, compute_wilson_interval
from semisup.data.tasks import REGRESS
from semisup.estimators.classifier import Classifier
from semisup.estimators.estimator import Estimator
from semisup.estimators.scoring import scores

_MAX_RECALLS_LISTED = 10
_NEGLIGIBLE_GAIN, _LOW_RECALL = 0.005, 0.3
_CLASS_SHARE_SOURCES = {
    "labels": "Each class counts by its share of the labels.",
    "class_prior": "Each class counts by its share in class_prior.",
    "estimated": "The labels do not show the class shares, so those are estimated, which widens the interval.",
}
_NO_FAIR_BASELINE = (
    "No fully trained labels-only model was compared, so this fit cannot tell whether the unlabelled rows helped. "
    "semisup compare can."
)
_NAMED = "A named method is compared with no other, so it cannot tell whether the unlabelled rows helped. auto can."


@dataclass
class Verdict:
    headline: str
    details: list[str]
    bars: list[tuple[str, float, list[float]]] = field(default_factory=list)
    """Names, accuracies and 90% intervals."""
    measure: str = "Accuracy"
    class_scores: dict[str, Any] = field(default_factory=dict)
    """For classification: the estimate or the test scores that the headline is from."""
    uses_test: bool = False

    def format_summary(self) -> str:
        """Return the lines that `semisup fit` prints. They hold class names, which are the user's text."""
        return "\n".join([self.headline, *describe_class_metrics(self.class_scores), self.details[0]])


def verdict_of(estimator: Estimator) -> Verdict:
    if isinstance(estimator, Classifier):
        return _for_classes(estimator)
    return _for_numbers(estimator) if estimator.task == REGRESS else _for_clusters(estimator)


def _for_numbers(estimator: Estimator) -> Verdict:
    findings = estimator.training_["findings"]
    estimates = [found for found in (findings.get("test_estimate"), findings.get("estimate")) if found]
    if not estimates:
        advice = f"An estimate needs cross-validation, and {FEWEST_LABELS} labelled rows or more that differ."
        return Verdict("The model's error was not estimated.", [advice + _advise_on_suggested_rows(findings)])
    estimate = max(estimates, key=lambda found: found["labels"])
    (low, high), bars = estimate["interval"], [("This model", estimate["r2"], estimate["interval"])]
    effect = _NAMED
    if estimate["verdict"]:
        effect = _effect(estimate, estimator, f"an R² of about {estimate['labels_alone']:.2f}")
        bars.append(("Labels alone", estimate["labels_alone"], estimate["labels_alone_interval"]))
    if estimate is findings.get("test_estimate") and estimator.test_scores_:
        error, source = estimator.test_scores_["mae"], _describe_test(estimator)
    else:
        error = findings["typical_error"]
        source = (
            _describe_holdout(estimate, findings)
            + " That, and the predictions' intervals, hold if the labelled rows are a fair sample."
        )
    headline = f"Predictions are off by about {error:.3g}, and R² is {estimate['r2']:.2f} "
    headline += f"(90% interval: {low:.2f} to {high:.2f})."
    return Verdict(headline, [effect, source], bars, "R²")


def _for_clusters(estimator: Estimator) -> Verdict:
    training, test = estimator.training_, estimator.test_scores_
    pairs, broken = training["findings"]["pairs"], training["findings"]["broken_pairs"]
    headline = f"{len(estimator.training_overview().codes):,} rows in {estimator.settings_['n_clusters']} clusters"
    headline += f", which keep {pairs - broken:,} of the {pairs:,} pairs." if pairs else "."
    details = ["Without true classes to score against, how good they are is for you to judge from the examples."]
    if test:
        details = [
            f"On {test['n']:,} test rows the adjusted Rand index is {test['adjusted_rand']:.2f}, where 0 is chance."
        ]
    if pairs and "broken_by_the_data_alone" in training["findings"]:
        details.append(
            f"The tightest clusters that were found break {training['findings']['broken_by_the_data_alone']:,} pairs."
        )
    return Verdict(headline, details)


def _effect(estimate: dict[str, Any], estimator: Estimator, figure: str) -> str:
    alone = f"the labels alone give {figure}"
    if not estimator.training_["n_unlabeled"]:
        return "Every row had a label."
    if estimate["verdict"] == "unclear" and not estimator.training_["findings"]["unlabeled_weight"]:
        return f"The unlabelled rows gave no reason to trust them, so the model rests on the labels: {alone}."
    return {
        "helped": f"The unlabelled rows helped: {alone}.",
        "hurt": f"The unlabelled rows hurt: {alone}.",
        "unclear": f"These labels cannot show whether the unlabelled rows helped: {alone}.",
    }[estimate["verdict"]]


def _for_classes(classifier: Classifier) -> Verdict:
    findings = classifier.training_["findings"]
    if "estimate" not in findings:
        return _for_named_method(classifier)
    on_test, held_out = findings.get("test_estimate"), findings["estimate"]
    if on_test and (not held_out or on_test["labels"] >= held_out["labels"]):
        return replace(_compared(on_test, classifier, _describe_test(classifier)), uses_test=True)
    if held_out:
        source = f"{_describe_holdout(held_out, findings)} {_CLASS_SHARE_SOURCES[held_out['class_shares_source']]} "
        source += "The estimate holds if the labelled rows are typical of their classes: "
        source += "clear cases make it too high, and hard ones too low."
        if left_out := findings.get("labels_left_out"):
            source += f" {left_out:,} labels look wrong and were left out. "
            source += "They count as mistakes here, so if they are wrong, the model is better than this."
        return _compared(held_out, classifier, source)
    if classifier.training_["steps_skipped"] or classifier.settings_["method_settings"]["folds"] < 2:
        return Verdict("The accuracy was not estimated.", ["Cross-validation was turned off, or had no time."])
    advice = f"An estimate needs {FEWEST_LABELS} labelled rows or more, in classes that have at least two."
    advice += _advise_on_suggested_rows(findings)
    return Verdict("There are too few labels to tell how accurate the model is.", [advice])


def _compared(estimate: dict[str, Any], classifier: Classifier, source: str) -> Verdict:
    (low, high), effect = estimate["interval"], _NO_FAIR_BASELINE
    bars = [("This model", estimate["accuracy"], [low, high])]
    if estimate["verdict"] is not None:
        effect = _effect(estimate, classifier, f"about {estimate['labels_alone']:.0%}")
        bars.append(("Labels alone", estimate["labels_alone"], estimate["labels_alone_interval"]))
    details = [effect, source]
    has_missed_class = any(entry["n"] and entry["recall"] < _LOW_RECALL for entry in estimate["classes"])
    if has_missed_class and not classifier.settings_["method_settings"]["logit_adjustment"]:
        details.append("To raise the recall of rare classes at some cost in accuracy, use --set logit_adjustment=1.")
    # A few rows without an error are no evidence of a perfect model.
    is_saturated = round(estimate["accuracy"], 2) == 1 and round(low, 2) < 1
    claim = f"probably right at least {low:.0%}" if is_saturated else f"right about {estimate['accuracy']:.0%}"
    return Verdict(
        f"The model is {claim} of the time (90% interval: {low:.0%} to {high:.0%}).",
        details,
        [*bars, _build_baseline_bar(estimate)],
        class_scores=estimate,
    )


def _for_named_method(classifier: Classifier) -> Verdict:
    verdict = Verdict("The accuracy was not estimated, because no test rows were scored.", [_NAMED])
    if (test := classifier.test_scores_) and test["n"]:
        accuracy, (low, high) = test["accuracy"], compute_wilson_interval(test["accuracy"], test["n"])
        verdict.headline = (
            f"The model is right on {accuracy:.0%} of {test['n']:,} test rows (90% interval: {low:.0%} to {high:.0%})."
        )
        verdict.bars += [("This model", accuracy, [low, high]), _build_baseline_bar(test)]
        verdict.details.append(_describe_test(classifier))
        verdict.class_scores, verdict.uses_test = classifier.training_["findings"].get("test_estimate") or test, True
    truth, guessed = classifier.overview_.linear_cross_validation(len(classifier.classes_))
    if len(truth) >= FEWEST_LABELS:
        linear = scores(classifier.model_.classes, guessed.numpy(), truth.numpy())
        verdict.details.append(
            "For scale, a simple linear model on the labels alone cross-validates at {accuracy:.0%} (balanced accuracy "
            "{balanced_accuracy:.0%}, majority baseline {majority_baseline:.0%}).".format_map(linear)
        )
    return verdict


def _build_baseline_bar(class_scores: dict[str, Any]) -> tuple[str, float, list[float]]:
    return "Majority baseline", class_scores["majority_baseline"], [class_scores["majority_baseline"]] * 2


def _describe_test(estimator: Estimator) -> str:
    test = estimator.test_scores_
    assert test is not None
    overlap_count = test.get("n_overlapping", 0)
    overlap = f" {overlap_count:,} more are also labelled training rows, and were left out."
    return f"Measured on {test['n']:,} test rows, which chose nothing." + overlap * bool(overlap_count)


def _describe_holdout(estimate: dict[str, Any], findings: dict[str, Any]) -> str:
    suggested = f" The {findings['n_suggested']:,} suggested rows train, but are not scored."
    holdout = f"Estimated on {estimate['labels']:,} labelled rows, each predicted without its own label."
    return holdout + suggested * bool(findings["n_suggested"])


def _advise_on_suggested_rows(findings: dict[str, Any]) -> str:
    return " Suggested rows do not count, so label some rows at random." * bool(findings["n_suggested"])


def describe_class_metrics(class_scores: dict[str, Any]) -> list[str]:
    """Return sentences on the baseline and recalls of an estimate or of `evaluate`'s result, if it has classes."""
    if "majority_baseline" not in class_scores:
        return []
    entries = [entry for entry in class_scores["classes"] if entry["recall"] is not None]
    label = "Recall"
    if len(entries) > _MAX_RECALLS_LISTED:
        label, entries = "Lowest recalls", sorted(entries, key=lambda entry: entry["recall"])[:_MAX_RECALLS_LISTED]
    recalls = ", ".join(f"{entry['class']} {entry['recall']:.0%}" for entry in entries)
    summary = "Balanced accuracy: {balanced_accuracy:.0%}. Majority baseline: {majority_baseline:.0%}."
    sentences = describe_baseline_failure(class_scores), summary.format_map(class_scores), f"{label}: {recalls}."
    return [sentence for sentence in sentences if sentence]


def describe_baseline_failure(class_scores: dict[str, Any]) -> str | None:
    """Return a sentence if the accuracy is not shown to be above the majority baseline."""
    if "majority_baseline" not in class_scores:
        return None
    baseline = f"always predicting the most frequent class ({class_scores['majority_baseline']:.0%})"
    is_significant = class_scores.get("beats_majority_baseline")
    gain = class_scores["accuracy"] - class_scores["majority_baseline"]
    if gain <= 0 or (gain < _NEGLIGIBLE_GAIN and not is_significant and class_scores["accuracy"] < 1):
        return f"The model's accuracy is no better than {baseline}."
    if is_significant is False:
        return f"These labels cannot show that the model's accuracy is better than {baseline}."
    return None
