"""`eddyflow check`."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from eddyflow.launch.reach.values import Problem

_MAX_LISTED = 8


@click.command()
@click.option("--all", "everything", is_flag=True, help="Do not shorten the lists for a script.")
@click.option("--strict", is_flag=True, help="Also exit with 1 for what only may stop a script.")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def check(paths: tuple[Path, ...], everything: bool, strict: bool) -> None:
    """Say what would keep a project from running on eddyflow, without running it.

    Given a script, follow its imports and calls, and exit with 1 if something will stop it. Given a folder or a
    notebook, list every TensorFlow name there that eddyflow lacks, and exit with 1 if there is one.
    """
    scripts = [path for path in paths if path.is_file() and path.suffix != ".ipynb"]
    failed = [_check_script(script, None if everything else _MAX_LISTED, strict) for script in scripts]
    if others := [path for path in paths if path not in scripts]:
        failed.append(_check_files(others))
    sys.exit(1 if any(failed) else 0)


def _check_files(paths: Sequence[Path]) -> bool:
    from eddyflow.launch.scan import scan, source_files

    files = [file for path in paths for file in source_files(path)]
    findings = [finding for file in files for finding in scan(file)]
    for place, line, message in findings:
        click.echo(f"{place}:{line}: {message}")
    summary = f"Checked {_counted(len(files), 'file')}: {_counted(len(findings), 'problem')}."
    if findings and any(path.is_dir() for path in paths):
        summary += " To see which of them a run meets, check the script that you start."
    click.echo(summary)
    return bool(findings)


def _check_script(script: Path, limit: int | None, strict: bool) -> bool:
    from eddyflow.launch.reach import forecast

    found = forecast(script)
    unreached = [f"{_shown(place)}:{line}: {message}" for place, line, message in found.unreached]
    _list("Will stop the run:", _entries(found.certain), None)
    _list("May stop it, depending on its arguments and data:", _entries(found.possible), limit)
    _list("Never reached, or harmless where it stands:", unreached, limit)
    for file, line in found.computed_imports[:1]:
        click.echo(f"{_shown(file)}:{line} imports modules by name. Check the project's folder to cover those too.")
    if found.certain:
        verdict = f"{_counted(len(found.certain), 'problem')} will stop the run"
    else:
        verdict = "nothing is sure to stop the run" if found.possible else "no problems on its path"
    click.echo(f"Checked {_counted(found.files, 'file')} from {script}: {verdict}.")
    return bool(found.certain or (strict and found.possible))


def _entries(problems: Sequence[Problem]) -> list[str]:
    """One for each message: its first place, how the script gets there, and how many more places have it."""
    by_message = defaultdict(list)
    for problem in problems:
        by_message[problem.message].append(problem)
    entries = []
    for message, (first, *others) in by_message.items():
        lines = [f"{_shown(first.place.file)}:{first.place.line}: {message}"]
        if trail := [f"{_shown(file)}:{line}" for file, line in first.trail]:
            lines.append("    reached from " + " > ".join(trail if len(trail) <= 4 else [*trail[:2], "...", trail[-1]]))
        if others:
            places = [f"{_shown(each.place.file)}:{each.place.line}" for each in others]
            more = f" and {len(places) - 3} more" if len(places) > 3 else ""
            lines.append(f"    also at {', '.join(places[:3])}{more}")
        entries.append("\n".join(lines))
    return entries


def _list(heading: str, entries: Sequence[str], limit: int | None) -> None:
    if entries:
        click.echo("\n".join([heading, *entries[:limit]]))
        if limit is not None and len(entries) > limit:
            click.echo(f"... and {len(entries) - limit} more (--all lists them)")
        click.echo()


def _shown(file: str | Path) -> str:
    return os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else str(file)


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count or 'no'} {noun}s"
