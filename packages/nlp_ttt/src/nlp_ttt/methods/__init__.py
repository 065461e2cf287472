"""Fine-tuning objectives, and test-time training on top of each."""
