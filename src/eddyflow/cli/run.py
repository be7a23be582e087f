"""`eddyflow run`."""

import os
import sys

import click

from eddyflow.launch import failures, install, program


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="PROGRAM is a module's name.")
@click.option("-c", "is_command", is_flag=True, help="PROGRAM is Python source text.")
@click.option(
    "--old-names/--no-old-names",
    default=True,
    envvar="EDDYFLOW_OLD_NAMES",
    show_default=True,
    help="Restore names that Python, NumPy and SciPy have removed, such as np.float.",
)
@click.option(
    "--traceback",
    is_flag=True,
    envvar="EDDYFLOW_TRACEBACK",
    help="Show eddyflow's own frames in the traceback of an uncaught exception.",
)
@click.option(
    "--tf-version",
    type=click.IntRange(1, 2),
    default=1,
    envvar="EDDYFLOW_TF_VERSION",
    show_default=True,
    help="With 2, be TensorFlow 2 with eager execution turned off, for programs on its compat.v1.",
)
@click.option(
    "--backend",
    type=click.Choice(["cpu", "xla"]),
    default="cpu",
    envvar="EDDYFLOW_BACKEND",
    show_default=True,
    help="With xla, run on JAX's default device: a GPU if there is one. Needs eddyflow[xla] or eddyflow[cuda].",
)
@click.option("--explain", is_flag=True, help="Print the plan of each kind of run, before the first of that kind.")
@click.option("--profile", is_flag=True, help="At the end, print the time per run, loop and line, and the peak memory.")
@click.option("--check-numerics", is_flag=True, help="Stop at the first op that makes a NaN or an infinity. Slow.")
@click.argument("target", metavar="PROGRAM")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def run(
    target: str,
    args: tuple[str, ...],
    is_module: bool,
    is_command: bool,
    old_names: bool,
    traceback: bool,
    tf_version: int,
    backend: str,
    explain: bool,
    profile: bool,
    check_numerics: bool,
) -> None:
    """Run a Python program with `import tensorflow` resolving to eddyflow.

    Everything after PROGRAM is passed on to it.
    """
    if is_module and is_command:
        raise click.UsageError("Give either -m or -c.")
    if not (is_module or is_command or target == "-" or os.path.exists(target)):
        raise click.UsageError(f"Cannot open '{target}': no such file or folder.")
    start = program.run_module if is_module else program.run_command if is_command else program.run_script
    if backend == "xla":
        from eddyflow.compiler.backends.xla.settings import require_jax

        try:
            require_jax("--backend xla")
        except ImportError as error:
            raise click.ClickException(str(error)) from None
    if backend != os.environ.get("EDDYFLOW_BACKEND", "cpu"):
        os.environ["EDDYFLOW_BACKEND"] = backend
    install(old_names, tf_version)
    if traceback:
        os.environ["EDDYFLOW_TRACEBACK"] = "1"
    if explain or profile or check_numerics:
        from eddyflow.inspect.flags import switch_on

        switch_on(explain, profile, check_numerics)
    try:
        start(target, args)
    except (Exception, KeyboardInterrupt) as error:
        failures.report(error, traceback)
        sys.exit(130 if isinstance(error, KeyboardInterrupt) else 1)
