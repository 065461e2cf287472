"""The Decision Adapter and its baselines, one to a module."""
