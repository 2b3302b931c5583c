"""One whole step of a method (WRN-28-2, 64 labelled images and USB's unlabelled batch), ours against USB's.

    pip install --no-deps --target USB semilearn==0.3.2
    python benchmarks/step.py DATA --usb USB [--methods uda mixmatch ...]

Each figure is the median time between the ends of consecutive steps, in a process of its own. Without
--methods, FixMatch is timed in every setting; with it, each is timed from the command line with equal allocators.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from data_sets import cifar10, hide_labels


def our_seconds_per_step(data, name, steps, precision, through, device="cpu", *flags):
    if through == "command":
        from semisup.cli.allocator import keep_freed_memory

        keep_freed_memory()  # as the command does first, before anything imports PyTorch
    from usb import TIMED, median_pace

    from semisup import Classifier
    from semisup.cli.main import main
    from semisup.engine.loop import Loop
    from semisup.estimators.catalogue import METHODS

    advance, ends = Loop.advance, []
    stretch = 1 if device == "cpu" else 10  # to wait for a GPU after every step would slow it

    def timed(loop, skip_to=0):
        advance(loop, skip_to)
        if loop.at.step % stretch == 0:
            loop.run.placement.synchronize()
            ends.append(time.perf_counter())
        if loop.at.step > steps:
            print(median_pace(ends) / stretch)
            sys.exit()

    Loop.advance, method = (
        timed,
        METHODS[name].paper().set_params(unlabeled_ratio=TIMED[name], **dict.fromkeys(flags, True)),
    )
    if name == "vat":
        method.entropy_weight = 0.06  # USB always adds this term
    if through == "command":
        settings = [f"--set={key}={value}" for key, value in method.get_params().items()]
        options = [f"--method={name}", "--network=wrn-28-2", "--batch-size=64", f"--precision={precision}"]
        main(["fit", data, "-o", f"{data}.{name}.{precision}", f"--device={device}", *options, *settings])
    else:
        arrays = np.load(data)
        Classifier(method, network="wrn-28-2", batch_size=64, precision=precision, device=device).fit(
            arrays["X"], arrays["y"]
        )


def measure(*command, path=""):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [path, os.environ.get("PYTHONPATH")]))}
    printed = subprocess.run([sys.executable, *map(str, command)], env=environment, check=True, stdout=subprocess.PIPE)
    return float(printed.stdout.split()[-1])


def our_seconds(*arguments):
    return measure(__file__, "--ours", *arguments)


def usb_seconds(folder, *arguments):
    return measure(Path(__file__).with_name("usb.py"), *arguments, path=str(folder.resolve()))


def cifar_file(data, folder):
    (X, truth), path = cifar10(data, "train_1"), Path(folder, "cifar.npz")
    np.savez(path, X=X, y=[-1 if label is None else label for label in hide_labels(truth, 25, 0)], truth=truth)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--usb", type=Path, required=True, help="the folder that semilearn is installed in")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--methods", nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = cifar_file(arguments.data, scratch)

        def theirs(name, *flags):
            return usb_seconds(arguments.usb, data, name, arguments.steps, *flags)

        if arguments.methods:
            print("| Method | USB | semisup | Ratio |\n|---|---|---|---|")
            for name in arguments.methods:
                usb = theirs(name, "--keep-memory")
                ours = our_seconds(data, name, arguments.steps, "auto", "command")
                print(f"| `{name}` | {usb:.2f} | {ours:.2f} | {usb / ours:.1f}× |", flush=True)
            return
        shipped, tuned = theirs("fixmatch"), theirs("fixmatch", "--keep-memory")
        print(f"USB: {shipped:.2f} s as it ships, {tuned:.2f} s with our allocator settings\n")
        print(
            "| semisup | Seconds a step | Against USB as it ships | With equal allocator settings |\n|---|---|---|---|"
        )
        for through, equal in (("command", tuned), ("Python", shipped)):
            for precision in ("bfloat16", "float32"):
                ours = our_seconds(data, "fixmatch", 2 * arguments.steps, precision, through)
                print(
                    f"| {through}, {precision} | {ours:.2f} | {shipped / ours:.1f}× | {equal / ours:.1f}× |", flush=True
                )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--ours"]:
        our_seconds_per_step(*sys.argv[2:4], int(sys.argv[4]), *sys.argv[5:])
    else:
        main()
