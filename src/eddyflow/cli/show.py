"""`eddyflow show`."""

import click

from eddyflow.graph import errors
from eddyflow.inspect.draw import Drawing
from eddyflow.inspect.outline import outline
from eddyflow.inspect.show import describe


@click.command()
@click.option("--all", "everything", is_flag=True, help="Do not shorten long lists.")
@click.option("--html", "page", metavar="FILE", help="Also draw the graph, as one web page in FILE.")
@click.argument("path")
def show(path: str, everything: bool, page: str | None) -> None:
    """Describe a checkpoint, graph, meta graph, SavedModel, TFRecord file or event file.

    A checkpoint may be given as its prefix, as any one of its files, or as its folder.
    """
    try:
        report = describe(path)
        if page is not None:
            if not report.graphs:
                raise ValueError(f"{path} holds no graph that can be drawn")
            Drawing(path, outline(report.graphs[0].get_operations())).save(page)
    except (errors.OpError, OSError, ValueError) as error:
        raise click.ClickException(str(error)) from None
    click.echo(report.text(limit=None if everything else 40))
