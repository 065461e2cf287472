"""The ways in which a network can take the context. SAC and PPO train the same ones."""
