"""How closely `--time` is kept, on the clock of whoever runs the command: start-up, reading and writing included.

python benchmarks/budget.py DATA [SECONDS]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from commands import cases
from data_sets import cifar10, hide_labels, idx_images
from processes import run_semisup


def arrays(X, truth, scratch):
    np.savez(scratch / "data.npz", X=X, y=[-1 if label is None else label for label in hide_labels(truth, 10, 0)])
    return scratch / "data.npz", None, []


if __name__ == "__main__":
    data, budget = Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 10
    makers = cases(data) | {
        "MNIST": lambda scratch: arrays(*idx_images(data / "mnist", "train"), scratch),
        "CIFAR-10, 2,000": lambda scratch: arrays(*(part[:2000] for part in cifar10(data, "train_1")), scratch),
    }
    runs = [
        ("MNIST", f"--method={name}")
        for name in ("auto", "supervised", "fixmatch", "mean-teacher", "mpl", "noisy-student", "improved-gan")
    ]
    runs += [("CIFAR-10, 2,000", "--method=fixmatch --network=wrn-28-2"), ("MNIST", "--method=fixmatch +busy")]
    runs += [
        (name, f"--method={method}") for name in ("flowers", "adult", "AG News") for method in ("auto", "fixmatch")
    ]
    for name, options in runs:
        with tempfile.TemporaryDirectory() as scratch:
            train, _, columns = makers[name](Path(scratch))
            # "+busy" starts a program halfway through that takes a core.
            spin = f"import time; time.sleep({budget / 2}); end = time.time() + {budget}\nwhile time.time() < end: pass"
            with subprocess.Popen([sys.executable, "-c", spin if "+busy" in options else ""]) as rival:
                given = [*columns, *options.removesuffix(" +busy").split(), f"--time={budget}", "--seed=0", "--json"]
                fit = run_semisup("fit", train, "-o", Path(scratch, "model"), *given, SEMISUP_CACHE=scratch)
                rival.kill()
        summary = json.loads(fit.output)
        print(f"| {name} | {options} | {summary['network']} | {summary['steps']} | {fit.seconds:.1f} s |", flush=True)
