from rematviz.cli import run

run()
