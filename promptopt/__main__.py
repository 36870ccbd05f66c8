"""Runs the command line as `python -m promptopt`."""

from promptopt.cli import run

run()
