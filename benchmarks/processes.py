"""Running the command line as a user does, with its time and peak memory."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Outcome(NamedTuple):
    output: str
    seconds: float
    gigabytes: float


def run_python(*arguments, **environment):
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Outcome(output, time.perf_counter() - began, usage.ru_maxrss / 2**20)


def run_semisup(*arguments, **environment):
    return run_python("-m", "semisup", *arguments, **environment)
