"""The GPU figures: a FixMatch step against USB's with mixed precision, and five minutes on CIFAR-10 with 250 labels.

    pip install --no-deps --target USB semilearn==0.3.2
    python benchmarks/gpu.py DATA --usb USB

`--device cpu --steps 2 --seconds 30` checks the script on a machine without a GPU.
"""

import argparse
import tempfile
from pathlib import Path

from from_scratch import print_runs
from step import cifar_file, our_seconds, usb_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--usb", type=Path, required=True, help="the folder that semilearn is installed in")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--seconds", type=int, default=300)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = cifar_file(arguments.data, scratch)
        usb = usb_seconds(arguments.usb, data, "fixmatch", arguments.steps, *["--gpu"] * (arguments.device != "cpu"))
        print(f"| Code | Milliseconds a step | Against USB |\n|---|---|---|\n| USB | {1000 * usb:.1f} | |")
        for flags in ([], ["cuda_graph"], ["cuda_graph", "compile"]):
            name = ", ".join(["semisup", *(f"`{flag}=True`" for flag in flags)])
            ours = our_seconds(data, "fixmatch", arguments.steps, "auto", "Python", arguments.device, *flags)
            print(f"| {name} | {1000 * ours:.1f} | {usb / ours:.1f}× |", flush=True)
    print()
    print_runs(arguments.data, ["auto"], 25, arguments.seconds, arguments.device)


if __name__ == "__main__":
    main()
