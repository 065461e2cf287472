import sys

from transferbench.cli import main

if __name__ == "__main__":
    sys.exit(main())
