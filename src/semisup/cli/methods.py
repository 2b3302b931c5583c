"""`semisup methods`."""

import argparse
import inspect
import json
import textwrap

from semisup.estimators.catalogue import METHODS, describe, method_class


def run(arguments: argparse.Namespace) -> None:
    classes = [method_class(arguments.name)] if arguments.name else list(METHODS.values())
    entries = [describe(cls) for cls in classes]
    if arguments.json:
        print(json.dumps(entries))
    elif arguments.name:
        entry = entries[0]
        description = (inspect.getdoc(classes[0]) or "").partition("\nParameters\n")[0]
        print(f"{entry['name']}: {description}")
        print(f"Paper: {entry['paper'] or 'none'}\nTasks: {', '.join(entry['tasks'])}")
        print(f"Inputs: {', '.join(entry['inputs'])}\n\nSettings, for --set:")
        for name, parameter in entry["parameters"].items():
            print(f"  {name}={parameter['default']}\n{textwrap.indent(textwrap.fill(parameter['help'], 90), ' ' * 6)}")
    else:
        for entry in entries:
            print(f"{entry['name']:<20} {entry['family'] or '':<16} {entry['summary']}")
