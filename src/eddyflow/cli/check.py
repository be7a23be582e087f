"""`eddyflow check`."""

import sys
from pathlib import Path

import click


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def check(paths: tuple[Path, ...]) -> None:
    """List the TensorFlow names that a project uses and eddyflow lacks, without running it.

    PATHS are scripts, notebooks or folders. Exits with 1 if anything is found.
    """
    from eddyflow.launch.scan import scan, source_files

    files = [file for path in paths for file in source_files(path)]
    findings = [finding for file in files for finding in scan(file)]
    for place, line, message in findings:
        click.echo(f"{place}:{line}: {message}")
    click.echo(
        f"Checked {len(files)} file{'s' * (len(files) != 1)}: "
        f"{len(findings) or 'no'} problem{'s' * (len(findings) != 1)}."
    )
    sys.exit(1 if findings else 0)
