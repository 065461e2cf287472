# This one is refused before training. CartPole sums its masses once, when it is made, and never
# reads masscart again. The attribute to vary is total_mass.
#   transferbench run --config examples/ignored_context.yaml
suite: rl
experiment: gymnasium
methods: [ppo, oracle]

env: CartPole-v1
variables: [masscart]
train_contexts: [1, 2]
test_axes: [[0.5, 1.5, 2.5]]
