import mujoco
import numpy as np
import pytest

from support import run
from transferbench.control import physics
from transferbench.control.physics import Robots, sense_contacts
from transferbench.training.hardware import core_count, physics_cores, physics_on


def played(cores):
    """Ants of different masses that land and flail, some of which sit out every other step."""
    with physics_on(cores):
        ants = Robots("ant.xml", 12, 5, sense_contacts)
    ids, rng, forces = np.arange(12), np.random.default_rng(0), []
    ants.scale(ids, {"body_mass": rng.uniform(0.5, 2, (12, 1))})
    for step in range(20):
        moving = ids[:: 1 + step % 2]
        ants.step(moving, rng.uniform(-1, 1, (len(moving), 8)))
        forces.append(ants.contact_forces(ids))
    return ants, np.array(forces)


def test_threads_change_no_bit_of_a_simulation():
    (alone, expected), (shared, forces) = played(1), played(8)
    assert (alone.batch.nthread, shared.batch.nthread) == (1, 3)
    assert forces.any()
    np.testing.assert_array_equal(forces, expected)
    np.testing.assert_array_equal(shared.batch.state, alone.batch.state)


def seconds_on_mujocos_profiler(model):
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, 100)
    return data.timer[mujoco.mjtTimer.mjTIMER_STEP].duration


def test_stopping_the_profiler_changes_no_bit_of_a_simulation(monkeypatch):
    ants, forces = played(1)
    assert seconds_on_mujocos_profiler(ants.model) == 0
    mujoco.set_mjcb_time(None)
    monkeypatch.setattr(physics, "_stop_mujoco_profiler", lambda: None)
    profiled, expected = played(1)
    assert seconds_on_mujocos_profiler(ants.model) > 0
    np.testing.assert_array_equal(forces, expected)
    np.testing.assert_array_equal(ants.batch.state, profiled.batch.state)


@pytest.mark.skipif(core_count() < 2, reason="no core can be idle")
def test_a_lone_job_gives_its_physics_the_idle_cores(tmp_path, monkeypatch):
    threads, batch = [], physics.Batch

    def noting_threads(model, count, nthread):
        threads.append(nthread)
        return batch(model, count, nthread=nthread)

    monkeypatch.setattr(physics, "Batch", noting_threads)
    arguments = "--suite metarl --experiment hopper-params --methods ppo --seeds 1 --set trials=8"
    assert run(tmp_path, *arguments.split()) == 0
    assert max(threads) >= 2
    assert physics_cores.get() == 1
