"""`eddyflow show`."""

import os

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
    """Describe a checkpoint, graph, meta graph, SavedModel, Keras file, TFRecord file or TensorBoard folder.

    A checkpoint may be given as its prefix, as any one of its files, or as its folder.
    """
    try:
        report = describe(path)
        if page is not None:
            if not report.graphs:
                raise ValueError(f"{path} holds no graph. Build or load the model in Python, and call eddyflow.draw.")
            graph, signatures = report.graphs[0]
            heading = os.path.basename(os.path.abspath(path))
            Drawing(heading, outline(graph.get_operations(), signatures=signatures, has_source=False)).save(page)
    except (errors.OpError, OSError, ValueError) as error:
        raise click.ClickException(str(error)) from None
    click.echo(report.text(limit=None if everything else 40))
