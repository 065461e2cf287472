"""From files, as people save them, to rows that remember their place."""
