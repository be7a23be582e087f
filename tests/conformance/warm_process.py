"""Running `eddyflow` commands in children of one process that has already paid for the imports."""

import multiprocessing
import os
import subprocess
import sys

PRELOADED = ["pytest", "eddyflow.v1", "eddyflow.cli.run", "eddyflow.api.sessions.session", "eddyflow.compiler"]


def _command(args, folder, environment, paths):
    from eddyflow.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path.extend(paths)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(f".{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    main(args, prog_name="eddyflow")


def eddyflow(args, folder, paths=(), timeout=120):
    """Like subprocess.run(["eddyflow", *args], cwd=folder), with the output captured."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    child = context.Process(target=_command, args=(args, folder, dict(os.environ), paths))
    child.start()
    child.join(timeout)
    if child.is_alive():
        child.kill()
        child.join()
        raise subprocess.TimeoutExpired(args, timeout)
    output = [(folder / name).read_text(errors="replace") for name in (".stdout", ".stderr")]
    return subprocess.CompletedProcess(args, child.exitcode, *output)
