"""Writes the pages in docs/methods from the method classes: `make docs`."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

from semisup.engine.recipe import Recipe
from semisup.estimators.catalogue import METHODS, describe

FOLDER = Path(__file__).with_name("methods")
TITLES = {
    "consistency": "Consistency methods",
    "hybrid": "Hybrid methods",
    "pseudo_labeling": "Pseudo-labelling methods",
    "classical": "Classical methods",
    "graph": "Graph methods",
    "gan": "GANs",
    "vae": "VAEs",
    "robust": "Robust methods",
}
GENERATED = "<!-- Written by `make docs` from the method classes. Edit those. -->"
SHARED = {field.name: field.default for field in dataclasses.fields(Recipe)}


def settings_table(parameters):
    rows = [f"| `{name}` | `{entry['default']!r}` | {entry['help']} |" for name, entry in parameters.items()]
    return "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows])


def section(method):
    entry = describe(method)
    own = {name: p for name, p in entry["parameters"].items() if name not in SHARED or p["default"] != SHARED[name]}
    facts = [f"Class `{method.__name__}`", f"Takes {', '.join(entry['inputs'])}", entry["paper"]]
    if entry["tasks"] != ["classify"]:
        facts.insert(2, f"Tasks: {', '.join(entry['tasks'])}")
    parts = [f"## {method.name}", inspect.getdoc(method).partition("\n\nParameters\n")[0]]
    parts += ["\n".join(f"- {fact}." for fact in facts if fact)]
    if method.paper() != method():
        parts[-1] += f"\n- `{method.__name__}.paper()`: {' '.join(inspect.getdoc(method.paper).split())}"
    return [*parts, settings_table(own)]


def pages():
    """Each page's name and text."""
    found = {}
    for family, title in TITLES.items():
        members = [method for _, method in sorted(METHODS.items()) if method.family == family]
        index = [f"| [`{method.name}`](#{method.name}) | {method.summary()} |" for method in members]
        parts = [f"# {title}", GENERATED, import_module(f"semisup.methods.{family}").__doc__]
        if any(issubclass(method, Recipe) for method in members):
            parts[-1] += " Methods that train a network also take the [shared settings](supervised.md#shared-settings)."
        parts.append("\n".join(["| Method | Idea |", "|---|---|", *index]))
        found[f"{family.replace('_', '-')}.md"] = parts + [part for method in members for part in section(method)]
    supervised = METHODS["supervised"]
    shared = {name: entry for name, entry in describe(supervised)["parameters"].items() if name in SHARED}
    found["supervised.md"] = ["# The baseline", GENERATED, *section(supervised), "## Shared settings"]
    found["supervised.md"] += ["Every method that trains a network has these.", settings_table(shared)]
    return {name: "\n\n".join(parts) + "\n" for name, parts in found.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
