"""The track `text`: its shifts, and the choice of each method's settings for each of them."""
