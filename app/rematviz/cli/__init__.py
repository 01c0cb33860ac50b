"""The `rematviz` command. Importing is slow, so each subcommand loads alone."""

import gc
from importlib import import_module

import click

_MODULES = {
    "analyze": "analyze",
    "scan": "scan",
    "optimize": "optimize",
    "diff": "diff",
    "reduce": "reduce",
    "serve": "service",
    "setup": "setup",
    "token": "service",
    "delete": "service",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        gc.disable()  # Importing makes many objects, and no garbage.
        try:
            command: click.Command = getattr(
                import_module(f"{__name__}.{_MODULES[cmd_name]}"), cmd_name
            )
        finally:
            gc.freeze()
            gc.enable()
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rematviz")
def main() -> None:
    """See what fills an AMD GPU kernel's registers, and why LLVM did, or did not, rematerialize one."""
