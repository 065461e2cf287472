"""Run an experiment. This is `transferbench run` under another name."""

import sys

from transferbench.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
