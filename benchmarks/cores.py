"""How far each workload could speed up on many threads, by counting the work that they cannot share.

python benchmarks/cores.py FILE [NAME ...]

FILE has functions that take a feed dict, fill it and return fetches. Nothing is timed, so any machine gives the same
figures as another with its vector width. They are upper bounds: meeting and memory's bandwidth cost nothing here.
"""

import os
import re
import runpy
import sys
from pathlib import Path

import numpy as np

import eddyflow
import eddyflow.v1 as tf
from eddyflow.compiler.backends.cpu.backend import CpuBackend
from eddyflow.compiler.backends.cpu.parallelism import speedup_bound
from eddyflow.compiler.backends.cpu.target import host_target
from eddyflow.compiler.lower.programs import lower_plan
from eddyflow.plan import make_plan
from eddyflow.runtime.compiling import cell_types
from eddyflow.runtime.engine import Engine
from eddyflow.runtime.specialize import Specializer

THREADS = (4, 16, 64)


def unit_for(fetches, feeds, threads):
    graph = tf.get_default_graph()
    plan = make_plan(graph, [graph.as_graph_element(each) for each in tf.nest.flatten(fetches)], list(feeds))
    types, _ = Specializer(list(feeds)).types([np.shape(value) for value in feeds.values()])
    cells = {op: cell._replace(is_set=True) for op, cell in cell_types(Engine(graph), plan, plan.steps).items()}
    backend = CpuBackend(host_target(), threads)
    return backend.generate(lower_plan(plan, cells, types, backend))


def main(file, *names):
    eddyflow.install()
    sys.path.insert(0, os.path.dirname(file))
    workloads = runpy.run_path(file)
    print(f"{'threads':24}", *(f"{threads:6}" for threads in THREADS))
    for name in names or re.findall(r"^def (\w+_(?:train|infer))\(feed\)", Path(file).read_text(), re.M):
        with tf.Graph().as_default():
            feeds = {}
            fetches = workloads[name](feeds)
            bounds = [speedup_bound(unit_for(fetches, feeds, threads), threads) for threads in THREADS]
        print(f"{name:24}", *(f"{bound:6.1f}" for bound in bounds), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
