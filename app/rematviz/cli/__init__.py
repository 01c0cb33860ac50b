"""The `rematviz` command. The web stack is imported only by the subcommands that need it."""

import click

from rematviz.cli.analyze import analyze
from rematviz.cli.optimize import optimize
from rematviz.cli.service import delete, serve


@click.group(
    commands=[analyze, optimize, serve, delete],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="rematviz")
def main() -> None:
    """See why LLVM's AMDGPU back end did, or did not, rematerialize a register."""
