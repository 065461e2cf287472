"""What the control suites share."""
