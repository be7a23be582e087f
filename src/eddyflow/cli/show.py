"""`eddyflow show`."""

import click

from eddyflow.graph import errors
from eddyflow.inspect.show import describe


@click.command()
@click.option("--all", "everything", is_flag=True, help="Do not shorten long lists.")
@click.argument("path")
def show(path: str, everything: bool) -> None:
    """Describe a checkpoint, graph, meta graph, SavedModel, TFRecord file or event file.

    A checkpoint may be given as its prefix, as any one of its files, or as its folder.
    """
    try:
        report = describe(path)
    except (errors.OpError, OSError, ValueError) as error:
        raise click.ClickException(str(error)) from None
    click.echo(report.text(limit=None if everything else 40))
