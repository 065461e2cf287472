"""`transferbench tune`: the same number of trials for every method, scored without the shift."""
