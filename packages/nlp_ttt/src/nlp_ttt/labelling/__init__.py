"""From the rows of a user's files to a problem, and to labels in that problem's terms."""
