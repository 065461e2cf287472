"""Turns a request into runs, each with its resolved settings and its identity."""
