"""The built-in corpora: where they come from, on what terms, and how they are found."""
