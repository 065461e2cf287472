"""One interface for control, so that any method can play any task.

    task -> simulator -> lanes <-> agent
      \\-> scenarios -> evaluator -> scores

Importing it loads Gymnasium, but neither torch nor MuJoCo.
"""

from transferbench.control.agent import Agent, View
from transferbench.control.environment import ControlEnv
from transferbench.control.evaluation import Evaluator
from transferbench.control.method import ControlLearner, ControlMethod, Need
from transferbench.control.parts import Part, composed
from transferbench.control.simulator import Outcome, Simulator
from transferbench.control.task import ControlTask

__all__ = [
    "Agent",
    "ControlEnv",
    "ControlLearner",
    "ControlMethod",
    "ControlTask",
    "Evaluator",
    "Need",
    "Outcome",
    "Part",
    "Simulator",
    "View",
    "composed",
]
