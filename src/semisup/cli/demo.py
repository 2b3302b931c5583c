"""`semisup demo`."""

import argparse

import numpy as np
from sklearn.datasets import load_digits

from semisup.cli.fit_outputs import check_entered_cells, check_output_directory, write_results
from semisup.cli.fit_record import REPORT
from semisup.cli.labelling import LabelFiles
from semisup.data.sources import Layout, Source
from semisup.estimators.classifier import Classifier
from semisup.report.verdict import describe_class_metrics

_LABELS_PER_CLASS = 5


def run(arguments: argparse.Namespace) -> None:
    check_output_directory(arguments.output, [], [])
    digits, rng = load_digits(), np.random.default_rng(0)
    y = np.full(len(digits.target), -1)
    for digit in digits.target_names:
        y[rng.choice(np.flatnonzero(digits.target == digit), _LABELS_PER_CLASS, replace=False)] = digit
    label_files = LabelFiles([], Source(digits.images, y), Layout(), None)
    check_entered_cells(arguments.output, label_files)
    hidden = y < 0
    print(
        f"{len(y):,} images of digits, of which {(~hidden).sum()} have a label. Accuracy on the others:",
        flush=True,
    )
    for title, rows in (("the labels alone", ~hidden), ("with the unlabelled images", slice(None))):
        classifier = Classifier(random_state=0).fit(digits.images[rows], y[rows])
        scores = classifier.evaluate(digits.images[hidden], digits.target[hidden])
        print(f"  {title:<28}{scores['accuracy']:.1%}", flush=True)
    print("With the unlabelled images:", *describe_class_metrics(scores), sep="\n  ")
    write_results(classifier, label_files, arguments.output)
    print(f"Report: {arguments.output / REPORT}")
