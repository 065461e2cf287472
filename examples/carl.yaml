# CARL's cart-pole, at pole lengths that training never had. Its actions are discrete.
#   transferbench run --config examples/carl.yaml --preset smoke
suite: rl
experiment: gymnasium
methods: [ppo, oracle]
out: runs/carl

env: carl/CARLCartPole-v0
variables: [length]  # Among CARL's context features.
train_contexts: [0.4, 0.6]
test_axes: [[0.1, 0.3, 0.5, 0.7, 0.9]]
