# The budget and settings that the control track's tuning gave the PPO methods on CartPole.
suite: rl
preset: standard
methods: [ppo-concat, ppo-cgate, ppo-adapter]
seeds: 8
steps: 200000
evaluations: 0
epochs: 4
lr: 0.005
gamma: 0.99
ppo-cgate.lr: 0.00779
ppo-cgate.gae_lambda: 0.9
ppo-cgate.initial_log_std: -0.844
