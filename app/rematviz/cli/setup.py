"""`rematviz setup`: get HIP's headers and the device libraries."""

import click

from rematviz.cli.inputs import working_on
from rematviz.compilers import rocm


@click.command()
def setup() -> None:
    """\b
      rematviz setup

    Get HIP's headers and ROCm's device libraries, for a machine that has no ROCm.

    They come from conda-forge and from Triton's wheel, so this needs micromamba, mamba or conda.
    An installed ROCm is always preferred to them.
    """
    with working_on("rematviz setup") as progress:
        rocm.install(progress)
    click.echo(f"They are in {rocm.folder()}. Source that needs them finds them there.")
