"""The shifts. Each turns corpora into splits, and says what kind of problem they pose."""
