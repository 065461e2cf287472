"""Task families. Each is a distribution of tasks and its batched simulator."""
