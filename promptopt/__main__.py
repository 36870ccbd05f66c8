from promptopt.cli import run

run()
