# Gymnasium's hopper, in other bodies and under other gravities.
#   transferbench run --config examples/mujoco_fields.yaml --preset smoke
suite: rl
experiment: gymnasium
out: runs/mujoco-fields

env: Hopper-v5
variables: [torso_density, gravity]
scales:  # The variable multiplies what the model has.
  torso_density: [model.body_mass.torso, model.body_inertia.torso]
sets:  # The variable replaces it.
  gravity: model.opt.gravity.2
train_contexts: [[0.75, -9.81], [1.25, -9.81], [1, -8], [1, -12]]
test_axes: [[0.5, 1, 1.5], [-14, -10, -6]]
