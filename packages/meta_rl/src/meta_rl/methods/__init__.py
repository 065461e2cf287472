"""One module for each kind of policy. All are trained by PPO."""
