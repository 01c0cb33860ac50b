"""`rematviz completion`, and the names that a shell offers for a flag."""

from collections.abc import Callable, Iterable

import click
from click.shell_completion import get_completion_class

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def among(names: Iterable[str]) -> Completer:
    return lambda context, parameter, start: [str(name) for name in names if name.startswith(start)]


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """\b
      eval "$(rematviz completion bash)"    # in ~/.bashrc
      eval "$(rematviz completion zsh)"     # in ~/.zshrc, after compinit
      rematviz completion fish | source     # in ~/.config/fish/config.fish

    Print the script with which a shell completes commands, flags, targets, policies and switches.
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(context.find_root().command, {}, "rematviz", "_REMATVIZ_COMPLETE").source())
