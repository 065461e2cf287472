"""Run folders and checkpoints: writing them whole, and opening them again."""
