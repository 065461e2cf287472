"""What happens at test time: the steps, what they are taken on, and the order of examples."""
