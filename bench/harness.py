"""Runs each contender in a process of its own, so that their threads and memory stay apart, and prints the results."""

import json
import os
import platform
import resource
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(__file__).resolve().parent.parent / ".data" / "bench"
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "GLOG_v": "3", "PYTHONWARNINGS": "ignore"}


def in_child(function, *arguments):
    """Calls a function of the running suite in a new process, and returns its JSON result."""
    command = [sys.executable, sys.argv[0], "--child", function.__name__, json.dumps(arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | QUIET)
    if result.returncode:
        sys.exit(f"{function.__name__}{arguments} failed:\n{result.stderr}")
    return json.loads(result.stdout.splitlines()[-1])


def serve_child(namespace):
    """If `in_child` started this process, makes its call and exits."""
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(namespace[sys.argv[2]](*json.loads(sys.argv[3]))), flush=True)
        sys.exit()


def best_rate(one_epoch, seconds=3.0, least=2):
    """Rows a second in the quickest epoch. `one_epoch` returns its rows. The first call only warms up."""
    one_epoch()
    rates, deadline = [], time.perf_counter() + seconds
    while len(rates) < least or time.perf_counter() < deadline:
        start = time.perf_counter()
        rates.append(one_epoch() / (time.perf_counter() - start))
    return max(rates)


def peak_megabytes():
    """This process's own peak. On Linux `ru_maxrss` would start from the parent's."""
    status = Path("/proc/self/status")
    if status.exists():
        return next(int(line.split()[1]) for line in status.read_text().splitlines() if "VmHWM" in line) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def heading(title):
    print(f"\n## {title} ({CORES} cores, {platform.machine()}, Python {platform.python_version()})\n", flush=True)


def table(header, rows):
    """Prints Markdown."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(header, *rows, strict=True)]
    for cells in [header, ["-" * width for width in widths], *rows]:
        print("| " + " | ".join(str(cell).ljust(width) for cell, width in zip(cells, widths, strict=True)) + " |")
    print(flush=True)
