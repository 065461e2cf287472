"""Network blocks that several suites use."""

from transferbench.nn.adapter import DecisionAdapter, GroupedAdapter
from transferbench.nn.stacked import Head, StackedLinear, stack, stacked_mlp

__all__ = ["DecisionAdapter", "GroupedAdapter", "Head", "StackedLinear", "stack", "stacked_mlp"]
