"""`semisup export`."""

import argparse

from semisup.estimators.loading import load


def run(arguments: argparse.Namespace) -> None:
    load(arguments.model, device="cpu").export(arguments.output)
    print(f"Wrote {arguments.output}.")
