"""The grid of Zintgraf et al. (2020) with random walls: find a hidden goal cell, and stay on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.cluster.hierarchy import DisjointSet

from meta_rl.family import Simulator, TaskFamily
from transferbench import UsageError, setting
from transferbench.control import Outcome
from transferbench.control.simulator import Array

SIDE = 5
CELLS = SIDE * SIDE
# Cells are numbered row by row, and play starts in cell 0.
STRIDES = np.array([0, 1, SIDE, -1, -SIDE])  # Stay, right, down, left, up.
EDGES = [(cell, cell + 1) for cell in range(CELLS) if (cell + 1) % SIDE] + [
    (cell, cell + SIDE) for cell in range(CELLS - SIDE)
]
_GOALS = [cell for cell in range(CELLS) if max(divmod(cell, SIDE)) > 1]
_MOST_WALLS = len(EDGES) - (CELLS - 1)
_CELL_PIXELS = 64


@dataclass(frozen=True, kw_only=True)
class Maze(TaskFamily):
    """A task is the goal's cell, then a 1 or a 0 for a wall on each of `EDGES`.

    The agent sees its row, its column and the walls around it. Every cell can be reached.
    """

    horizon: int = setting(15, at_least=1, at_most=10_000)
    walls: int = setting(4, at_least=0, at_most=_MOST_WALLS)
    shifted_walls: int = setting(10, at_least=0, at_most=_MOST_WALLS)

    observation_size = 6
    action_size = len(STRIDES)
    discrete = True
    dial_name = "goal cell"
    dial_values = (2, 4, 12, 20, 24)

    def simulator(self, count: int) -> Simulator:
        return MazeSimulator(count)

    def draw_tasks(self, count: int, split: str, rng: Generator) -> Array:
        walls = self.walls if split == "source" else self.shifted_walls
        mazes = [_draw_walls(walls, rng) for _ in range(count)]
        return np.column_stack([rng.choice(_GOALS, count), mazes])

    def parse_task(self, value: Any) -> Array:
        task = super().parse_task(value)
        if task[0] not in range(CELLS) or not np.isin(task[1:], (0, 1)).all():
            raise UsageError(f"task must be a cell from 0 to {CELLS - 1}, then ones and zeros.")
        return task

    def dial(self, value: float) -> Array:
        return self.parse_task([value, *[0] * len(EDGES)])

    def labels(self, tasks: Array) -> Array:
        return (np.column_stack(np.divmod(tasks[:, 0], SIDE)) - 2) / np.sqrt(2)


def _draw_walls(count: int, rng: Generator) -> Array:
    """Walls go only where a random spanning tree has no edge."""
    joined = DisjointSet(range(CELLS))
    spare = [edge for edge in rng.permutation(len(EDGES)) if not joined.merge(*EDGES[edge])]
    walls = np.zeros(len(EDGES))
    walls[rng.choice(spare, count, replace=False)] = 1
    return walls


class MazeSimulator(Simulator):
    steps_per_second = 3.0

    def __init__(self, count: int) -> None:
        self._cells, self._goals = np.zeros((2, count), int)
        self._open = np.zeros((count, CELLS, len(STRIDES)), bool)

    def set_tasks(self, ids: Array, tasks: Array) -> None:
        self._goals[ids] = tasks[:, 0]
        near, far = np.transpose(EDGES)
        move = np.where(far - near == 1, 1, 2)
        self._open[ids[:, None], near, move] = tasks[:, 1:] == 0
        self._open[ids[:, None], far, move + 2] = tasks[:, 1:] == 0

    def reset(self, ids: Array, rng: Generator) -> Array:
        self._cells[ids] = 0
        return self._observe(ids)

    def step(self, ids: Array, actions: Array) -> Outcome:
        moves = actions.argmax(axis=1)
        self._cells[ids] += STRIDES[moves] * self._open[ids, self._cells[ids], moves]
        reward = np.where(self._cells[ids] == self._goals[ids], 1.0, -0.1)
        return Outcome.of(self._observe(ids), reward)

    def _observe(self, ids: Array) -> Array:
        cells = self._cells[ids]
        return np.column_stack([*np.divmod(cells, SIDE), ~self._open[ids, cells, 1:]]).astype(float)

    def picture(self) -> Array:
        tiles = np.full((CELLS, _CELL_PIXELS, _CELL_PIXELS, 3), 255, np.uint8)
        tiles[self._goals[0]] = (230, 159, 0)
        tiles[self._cells[0], 20:-20, 20:-20] = (0, 114, 178)
        sides = (np.s_[:, -2:], np.s_[-2:, :], np.s_[:, :2], np.s_[:2, :])
        for side, is_open in zip(sides, self._open[0, :, 1:].T, strict=True):
            tiles[(~is_open, *side)] = 40
        rows = tiles.reshape(SIDE, SIDE, *tiles.shape[1:]).swapaxes(1, 2)
        return rows.reshape(SIDE * _CELL_PIXELS, -1, 3)
