"""A long run of random programs. Each failure is printed as the smallest program found that shows it."""

import argparse
import itertools
import sys
import time
from pathlib import Path

from random_programs.compare import TIERS, XLA_TIERS, compare
from random_programs.generator import generate
from random_programs.worker import Worker


def main():
    parser = argparse.ArgumentParser(prog="python -m random_programs", description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="start no program after this long")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tiers", nargs="+", default=TIERS, choices=TIERS + XLA_TIERS)
    parser.add_argument("--reduce-seconds", type=float, default=30, help="time to spend making each failure smaller")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep each failing program as SEED.py")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one saved program, in this process")
    options = parser.parse_args()
    if options.replay:
        return print(f"{compare(options.replay.read_text(), options.tiers)} runs agree")
    worker, deadline, runs, failed = Worker(options.tiers), time.monotonic() + options.seconds, 0, []
    for seed in itertools.count(options.first_seed):
        kind, details = worker.outcome(source := generate(seed))
        if kind is None:
            runs += details
        else:
            failed.append(seed)
            print(f"# Seed {seed}: {kind}", flush=True)
            source = worker.reduced(source, kind, options.reduce_seconds)
            print(source, worker.outcome(source)[1], sep="\n\n", flush=True)
            if options.save:
                (options.save / f"{seed}.py").write_text(source + "\n")
        if time.monotonic() > deadline:
            print(f"Seeds {options.first_seed} to {seed}: {runs} runs agree. Failing seeds: {failed or 'none'}")
            return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
