"""A long run. Each program gets a process of its own, so that a crash or a hang is a finding like any other."""

import argparse
import faulthandler
import itertools
import multiprocessing
import sys
import time
import traceback
from pathlib import Path

import numpy as np

from random_programs.compare import TIERS, Disagreement, compare
from random_programs.generator import generate
from random_programs.reducer import reduced

_PATIENCE = 120  # Seconds for one program.


def _child(source, tiers, pipe, quiet):
    if not quiet:
        faulthandler.enable()
    try:
        pipe.send((None, compare(source, tiers)))
    except Exception as error:
        kind = str(error).partition("\n")[0] if isinstance(error, Disagreement) else f"{type(error).__name__}: {error}"
        pipe.send((kind[:40], traceback.format_exc(limit=-6)))


def outcome(source, tiers, quiet=False):
    """None and the number of runs checked, or else the kind of failure and its details."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_child, args=(source, tiers, theirs, quiet))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(_PATIENCE) else ("hang", "")
    except EOFError:
        process.join()
        return "crash", f"The process ended with {process.exitcode}"
    finally:
        process.kill()
        process.join()


def _report(source, kind, options):
    source = reduced(source, lambda text: outcome(text, options.tiers, True)[0] == kind, options.reduce_seconds)
    print(source, outcome(source, options.tiers)[1], sep="\n\n", flush=True)
    return source


def main():
    parser = argparse.ArgumentParser(prog="python -m random_programs", description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="start no program after this long")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tiers", nargs="+", default=TIERS, choices=[*TIERS, "auto"])
    parser.add_argument("--reduce-seconds", type=float, default=30, help="time to spend making each failure smaller")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep each failing program as SEED.py")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one saved program, in this process")
    options = parser.parse_args()
    np.set_printoptions(threshold=30)
    if options.replay:
        return print(f"{compare(options.replay.read_text(), options.tiers)} runs agree")
    compare(generate(0), ["interpret"])  # Imports most of what the children need.
    deadline, runs, failed = time.monotonic() + options.seconds, 0, []
    for seed in itertools.count(options.first_seed):
        kind, details = outcome(source := generate(seed), options.tiers)
        if kind is None:
            runs += details
        else:
            failed.append(seed)
            print(f"# Seed {seed}: {kind}", flush=True)
            source = _report(source, kind, options)
            if options.save:
                (options.save / f"{seed}.py").write_text(source + "\n")
        if time.monotonic() > deadline:
            print(f"Seeds {options.first_seed} to {seed}: {runs} runs agree. Failing seeds: {failed or 'none'}")
            return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
