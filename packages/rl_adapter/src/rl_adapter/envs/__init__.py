"""Environments whose dynamics depend on a context. Each is a task and its batched simulator."""
