"""The measurements behind `speed.py`, one module for each suite."""
