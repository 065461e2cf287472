"""Many copies of one of Gymnasium's MuJoCo robots, stepped in one call.

Only the suites that simulate robots import this module, and with it MuJoCo.
"""

import logging
import warnings
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from transferbench.control.simulator import Array
from transferbench.errors import UsageError

_INSTABILITIES = slice(
    int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADQACC) + 1
)


class Robots:
    """`count` simulations of a model, each with its own physical parameters.

    `qpos` and `qvel` are live views, `[count, size]`. Methods act on the simulations `ids`.
    `edit` may change the model's `MjSpec` before it is compiled.
    """

    def __init__(
        self,
        model_file: str,
        count: int,
        frame_skip: int,
        edit: Callable[[Any], None] | None = None,
    ) -> None:
        if mujoco.get_mju_user_warning() is None:
            # Without a handler, MuJoCo writes its warnings to a file in the working directory.
            mujoco.set_mju_user_warning(logging.getLogger(__name__).debug)
        path = files("gymnasium") / "envs" / "mujoco" / "assets" / model_file
        spec = mujoco.MjSpec.from_file(str(path))
        if edit:
            edit(spec)
        with warnings.catch_warnings():
            # Gymnasium's cheetah uses a deprecated attribute, which users can do nothing about.
            warnings.filterwarnings("ignore", ".*settotalmass")
            self.model = spec.compile()
        self.batch = Batch(self.model, count, nthread=1)
        self.qpos: Array = self.batch.bind("qpos")
        self.qvel: Array = self.batch.bind("qvel")
        self.control_seconds: float = self.model.opt.timestep * frame_skip
        self._controls = self.batch.bind("ctrl")
        self._frame_skip = frame_skip
        self._scaled: set[str] = set()
        self._renderer: Any = None

    def scale(self, ids: Array, multipliers: dict[str, Array]) -> None:
        """Set model fields to their nominal values times `multipliers`, `[len(ids), ...]`."""
        for name, multiplier in multipliers.items():
            self.batch.expand(name)[ids] = getattr(self.model, name) * multiplier
        self._scaled.update(multipliers)
        self.batch.set_const(ids)

    def reset(self, ids: Array, qpos_offset: Array, qvel: Array) -> None:
        self.batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self.qpos[ids] += qpos_offset
        self.qvel[ids] = qvel
        self.batch.forward(ids)

    def step(self, ids: Array, controls: Array) -> tuple[Array, Array]:
        """Advance by one control period.

        Returns each robot's forward velocity over the period, and whether its simulation has
        become unstable, in which case the velocity is zero and the robot needs a `reset`.
        """
        start = self.qpos[ids, 0]
        self._controls[ids] = controls
        self.batch.step(ids, nstep=self._frame_skip)
        unstable = self.batch.warning[ids, _INSTABILITIES, 1].any(axis=1)
        velocity = (self.qpos[ids, 0] - start) / self.control_seconds
        return np.where(unstable, 0.0, velocity), unstable

    def picture(self, index: int) -> Array:
        """One robot, seen by the camera that follows it, in RGB bytes."""
        if self._renderer is None:
            try:
                self._renderer = mujoco.Renderer(self.model, height=368, width=480)
            except Exception as error:
                raise UsageError(
                    f"MuJoCo cannot draw here ({error}). Without a display, install OSMesa "
                    "(Debian's libosmesa6) and set MUJOCO_GL=osmesa."
                ) from None
        data = self.batch.get_data(index)
        mujoco.mj_forward(self.model, data)
        self._renderer.update_scene(data, camera="track")
        return self._renderer.render()

    def state_dict(self) -> dict[str, Any]:
        fields = {name: self.batch.expand(name).copy() for name in sorted(self._scaled)}
        return {"fields": fields, "state": self.batch.state.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, values in state["fields"].items():
            self.batch.expand(name)[:] = values
        self._scaled = set(state["fields"])
        if self._scaled:
            self.batch.set_const()
        self.batch.state[:] = state["state"]
