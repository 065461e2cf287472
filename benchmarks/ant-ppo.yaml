# Ant as the robots track trains it, at the settings that its tuning gave both told methods.
# The track's seeds, 0 to 4, called for 17. These are new ones, so that the five decide nothing.
suite: rl
experiment: ant
preset: standard
methods: [ppo-concat, ppo-adapter]
first_seed: 5
seeds: 17
steps: 2000000
evaluations: 0
width_scale: 0.25
epochs: 4
rollout_steps: 32
lr: 0.001
gamma: 0.98
gae_lambda: 0.9
initial_log_std: -1.2
observe_forces: false
