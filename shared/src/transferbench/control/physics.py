"""Many copies of one of Gymnasium's MuJoCo robots, stepped in one call.

Only the suites that simulate robots import this module, and with it MuJoCo.
"""

import ctypes
import logging
import weakref
from collections.abc import Callable
from importlib.resources import files
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np
from mujoco.batch import Batch

from transferbench.control.simulator import Array
from transferbench.errors import UsageError
from transferbench.training.hardware import physics_cores

_COPIES_FOR_A_THREAD = 4  # Waking a thread costs about as much as one copy's step.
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
        spec = _read_spec(model_file)
        if edit:
            edit(spec)
        self._start(spec.compile(), count, frame_skip)

    def _start(self, model: Any, count: int, frame_skip: int) -> None:
        log_mujoco_warnings()
        _stop_mujoco_profiler()
        # MuJoCo's results are the same to the last bit on any number of threads.
        threads = max(1, min(physics_cores.get(), count // _COPIES_FOR_A_THREAD))
        self.model, self.batch = model, Batch(model, count, nthread=threads)
        self.qpos: Array = self.batch.bind("qpos")
        self.qvel: Array = self.batch.bind("qvel")
        self.control_seconds: float = model.opt.timestep * frame_skip
        self._controls = self.batch.bind("ctrl")
        if model.nsensor:
            self._forces = self.batch.bind("cfrc_ext")
        self._frame_skip = frame_skip
        self._scaled: set[str] = set()
        self._renderer: Any = None

    def __getstate__(self) -> tuple[Any, ...]:
        """A `Batch` cannot be pickled, and copies of its views would no longer follow it."""
        return self.model, len(self.qpos), self._frame_skip, self.state_dict()

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        *arguments, state = saved
        self._start(*arguments)
        self.load_state_dict(state)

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

    def contact_forces(self, ids: Array) -> Array:
        """Those on every body, clipped to ±1. The model needs the edit `sense_contacts`."""
        return self._forces[ids].reshape(len(ids), -1).clip(-1, 1)

    def picture(self, index: int, marker: Array | None = None) -> Array:
        """One robot, seen by the camera that follows it, in RGB bytes.

        `marker` is a point at which to draw a ball, such as a goal.
        """
        if self._renderer is None:
            try:
                self._renderer = mujoco.Renderer(self.model, height=368, width=480)
            except Exception as error:
                raise UsageError(
                    f"MuJoCo cannot draw here ({error}). Without a display, install OSMesa "
                    "(Debian's libosmesa6) and set MUJOCO_GL=osmesa."
                ) from None
            # Left to the interpreter's shutdown, closing it fails with a traceback.
            weakref.finalize(self, self._renderer.close)
        data = self.batch.get_data(index)
        mujoco.mj_forward(self.model, data)
        self._renderer.update_scene(data, camera="track")
        if marker is not None:
            scene, ball = self._renderer.scene, mujoco.mjtGeom.mjGEOM_SPHERE
            size, upright, orange = np.full(3, 0.15), np.eye(3).ravel(), np.array([0.9, 0.6, 0, 1])
            mujoco.mjv_initGeom(scene.geoms[scene.ngeom], ball, size, marker, upright, orange)
            scene.ngeom += 1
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


def log_mujoco_warnings() -> None:
    """Without a handler, MuJoCo writes its warnings to a file in the working directory."""
    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(logging.getLogger(__name__).debug)


def _stop_mujoco_profiler() -> None:
    """MuJoCo's Python bindings time each stage of every step, which costs a sixth of a cheetah's.

    They offer no way to stop it, so we clear the C library's pointer to the clock, for the whole
    process. `mujoco.set_mjcb_time(None)` puts it back. A clock that the user has set is kept.
    """
    if mujoco.get_mjcb_time() is None:
        bindings = ctypes.CDLL(mujoco._callbacks.__file__)
        ctypes.c_void_p.in_dll(bindings, "mjcb_time").value = None


def sense_contacts(spec: Any) -> None:
    """Add an accelerometer, since MuJoCo computes contact forces only if a sensor needs them."""
    site = spec.body("torso").add_site(name="accelerometer")
    spec.add_sensor(
        type=mujoco.mjtSensor.mjSENS_ACCELEROMETER,
        objtype=mujoco.mjtObj.mjOBJ_SITE,
        objname=site.name,
    )


def _read_spec(model_file: str) -> Any:
    """Gymnasium's model. MuJoCo is removing `settotalmass`, so we apply that option ourselves."""
    path = files("gymnasium") / "envs" / "mujoco" / "assets" / model_file
    document = ElementTree.fromstring(path.read_bytes())
    compiler = document.find("compiler")
    total_mass = None if compiler is None else compiler.attrib.pop("settotalmass", None)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(document, encoding="unicode"))
    if total_mass is not None:
        _set_total_mass(spec, float(total_mass))
    return spec


def _set_total_mass(spec: Any, total_mass: float) -> None:
    model = spec.compile()
    # Summed from first to last, as MuJoCo does, so that the masses agree to the last bit.
    ratio = total_mass / model.body_mass.cumsum()[-1]
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    for body in spec.bodies[1:]:
        compiled = model.body(body.name)
        body.explicitinertial, body.ipos, body.iquat = True, compiled.ipos, compiled.iquat
        body.mass, body.inertia = ratio * compiled.mass[0], ratio * compiled.inertia
