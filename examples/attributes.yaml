# Gymnasium's pendulum, at lengths and masses that training never had.
#   transferbench run --config examples/attributes.yaml --preset smoke
suite: rl
experiment: gymnasium
out: runs/attributes

env: Pendulum-v1
env_kwargs: {g: 9.81}
variables: [l, m]  # Attributes of the environment.
shown_variables: [l]  # Methods that are told the context see the length, and not the mass.
train_ranges: [[0.8, 1.2], [0.8, 1.2]]
test_axes: [[0.5, 1, 1.5], [0.5, 1, 1.5]]
