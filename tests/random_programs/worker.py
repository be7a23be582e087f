"""Running programs in another process, so that a crash or a hang is a finding like any other."""

import faulthandler
import multiprocessing
import traceback

import numpy as np

from random_programs.compare import Disagreement, compare
from random_programs.reducer import reduced

_PATIENCE = 120  # Seconds for one program.


def _serve(tiers, pipe):
    faulthandler.enable()
    np.set_printoptions(threshold=30)
    while True:
        try:
            pipe.send((None, compare(pipe.recv(), tiers)))
        except EOFError:
            return
        except Exception as error:
            kind = str(error).partition("\n")[0] if isinstance(error, Disagreement) else repr(error)[:40]
            pipe.send((kind, traceback.format_exc(limit=-6)))


class Worker:
    """A process that runs programs, and is replaced when one kills it."""

    def __init__(self, tiers):
        self.tiers, self.process = tiers, None

    def outcome(self, source):
        """None and the number of runs checked, or else the kind of failure and its details."""
        if self.process is None or not self.process.is_alive():
            context = multiprocessing.get_context("spawn")
            self.pipe, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(self.tiers, theirs), daemon=True)
            self.process.start()
            theirs.close()
        self.pipe.send(source)
        try:
            if self.pipe.poll(_PATIENCE):
                return self.pipe.recv()
            kind = "hang"
            self.process.kill()
        except EOFError:
            kind = "crash"
        self.process.join()
        return kind, f"The process ended with {self.process.exitcode}"

    def reduced(self, source, kind, seconds):
        return reduced(source, lambda text: self.outcome(text)[0] == kind, seconds)
