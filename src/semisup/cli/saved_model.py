"""What `predict` and `evaluate` share."""

import argparse
from dataclasses import replace

from scipy.sparse import csr_array

from semisup.base.errors import InputError, warn
from semisup.data.directories import TEST, VALIDATION
from semisup.data.edge_files import NodeNames
from semisup.data.labels import list_markers
from semisup.data.sources import Layout, Source, read_scoring_source, read_source
from semisup.data.tasks import REGRESS
from semisup.estimators.estimator import Estimator
from semisup.estimators.loading import load
from semisup.methods.supervised import Supervised


def model_and_data(arguments: argparse.Namespace, labeled: bool) -> tuple[Estimator, Source, csr_array | None]:
    """The data is read with the columns that the model was trained with. Its edges come last."""
    estimator = load(arguments.model, device=arguments.device)
    trained = estimator.model_.columns
    label, identifier = arguments.label or trained.get("label", "label"), arguments.id or trained.get("id")
    layout = Layout(label, identifier, trained.get("drop", []), arguments.encoding, estimator.model_.schema.linked)
    labels, features = estimator.model_.labels, estimator.model_.schema.columns
    if labeled and arguments.unlabeled_value:
        labels.unlabeled_value = [*list_markers(labels.unlabeled_value), *arguments.unlabeled_value]
    if labeled and estimator.task == REGRESS:
        layout = replace(layout, numeric=True, unlabeled_value=labels.unlabeled_value)
    if labeled and arguments.edges is None:
        source = read_scoring_source(arguments.data, layout, (TEST, VALIDATION), features)
    else:
        source = read_source(arguments.data, layout, labeled=labeled, features=features)
    if arguments.id is not None and (source.names is None or source.names.name == "path" != arguments.id):
        raise InputError(f"{arguments.data} has no column {arguments.id!r}. Check --id.")
    if arguments.edges is None:
        if layout.linked and estimator.settings_["method"] != Supervised.name:
            warn("The model was fitted on a graph. Without --edges, each row is a node with no neighbour.")
        return estimator, source, None
    return estimator, source, NodeNames(source, layout).edges(arguments.edges)
