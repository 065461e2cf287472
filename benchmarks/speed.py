"""Measure speed and memory against their targets, with the peer in the same run.

    python benchmarks/speed.py --suite rl

Run it on a quiet machine. It exits with 1 if a target that could be measured is missed. The suites
`sac-peers` and `ppo-peers` need the extra `peers`.
"""

import argparse
import sys
from importlib import import_module

import torch

from transferbench.training.hardware import describe, resolve_device

SUITES = ["rl", "sac-peers", "ppo", "ppo-peers", "metarl", "nlp", "track", "runner"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=SUITES, required=True)
    parser.add_argument("--device", type=resolve_device, default="auto")
    parser.add_argument("--seconds", type=float, default=9, help="for each measurement, at least")
    arguments = parser.parse_args()
    print(f"{describe(arguments.device)}, torch {torch.__version__}\n")
    suite = import_module(f"speeds.{arguments.suite.replace('-', '_')}")
    sys.exit(not suite.benchmark(arguments.device, arguments.seconds))
