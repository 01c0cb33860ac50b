"""Short ways to run the command line."""

import json

from click.testing import CliRunner

from rematviz.cli import main


def rematviz(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def functions_of(command, *arguments):
    result = rematviz(command, "--json", *arguments)
    assert result.stdout, result.stderr
    return {function["name"]: function for function in json.loads(result.stdout)["functions"]}


def only_function(command, *arguments):
    (function,) = functions_of(command, *arguments).values()
    return function
