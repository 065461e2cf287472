"""The command line with the toy suite, saving after every update so that a kill may hit a save."""

import sys
from functools import partialmethod

import toy
from transferbench import Trainer, main

# Workers import this module too.
Trainer.fit = partialmethod(Trainer.fit, checkpoint_seconds=0)

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], [toy.register]))
