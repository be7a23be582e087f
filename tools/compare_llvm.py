"""Compare the LLVM text of the workloads and op tables between a commit and the working tree.

    python tools/compare_llvm.py COMMIT [PATTERN]

A change that should only move code leaves every text as it was. The texts are kept under build/llvm, for `diff`.
Each side writes its own with `--record FOLDER`, so the compiler's private names may differ between them.
"""

import argparse
import filecmp
import importlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def workloads():
    from measure import LOOPS, OTHERS

    graphs = importlib.import_module("graphs")
    for name in LOOPS + OTHERS:
        yield f"workload.{name}", getattr(graphs, name)


def table_rows():
    """Every `Case` that a test is parametrised with."""
    from op_table import Case, built

    for path in sorted((ROOT / "tests").glob("*/test_*.py")):
        if "@table(" not in path.read_text():
            continue
        sys.path.insert(0, str(path.parent))
        for test in vars(importlib.import_module(path.stem)).values():
            for mark in vars(test).get("pytestmark", ()) if callable(test) and hasattr(test, "__dict__") else ():
                cases = mark.args[1] if mark.name == "parametrize" else ()
                for case in (case for case in cases if isinstance(case, Case)):
                    yield f"{path.stem}.{case.name}", lambda case=case: built(case)


def llvm_text(fetches, feeds):
    import numpy as np

    import eddyflow.v1 as tf
    from eddyflow.compiler.backends.cpu.backend import CpuBackend
    from eddyflow.compiler.backends.cpu.target import host_target
    from eddyflow.compiler.lower.programs import lower_plan
    from eddyflow.plan import make_plan
    from eddyflow.runtime.compiling import cell_types
    from eddyflow.runtime.engine import Engine
    from eddyflow.runtime.specialize import Specializer

    graph = tf.get_default_graph()
    targets = [graph.as_graph_element(each) for each in tf.nest.flatten(fetches, expand_composites=True)]
    plan = make_plan(graph, targets, list(feeds))
    types, _ = Specializer(list(feeds)).types([np.shape(value) for value in feeds.values()])
    cells = {op: cell._replace(is_set=True) for op, cell in cell_types(Engine(graph), plan, plan.steps).items()}
    backend = CpuBackend(host_target())
    return backend.generate(lower_plan(plan, cells, types, backend)).module.text()


def record(folder, pattern):
    sys.path[:0] = [str(ROOT / part) for part in ("src", "tests", "benchmarks/workloads")]
    import eddyflow
    import eddyflow.v1 as tf

    eddyflow.install()
    for source in (workloads, table_rows):
        for name, build in source():
            if not re.search(pattern, name):
                continue
            with tf.Graph().as_default():
                try:
                    fetches, feeds = build()
                except (ValueError, TypeError):  # A row of bad input, which is refused before it is compiled.
                    continue
                (folder / (re.sub(r"[^\w.]", "_", name) + ".ll")).write_text(llvm_text(fetches, feeds))


def recorded(tree, label, pattern):
    folder = ROOT / "build" / "llvm" / label
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    command = [sys.executable, tree / "tools" / "compare_llvm.py", "--record", folder, label, pattern]
    subprocess.run(command, check=True, env=dict(os.environ, PYTHONHASHSEED="0"))
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("pattern", nargs="?", default="", help="only the programs whose names match")
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.record:
        return record(args.record, args.pattern)
    with tempfile.TemporaryDirectory() as tree:
        archive = subprocess.run(["git", "-C", ROOT, "archive", args.commit], check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x", "-C", tree], input=archive.stdout, check=True)
        before = recorded(Path(tree), "before", args.pattern)
    after = recorded(ROOT, "after", args.pattern)
    names = sorted({path.name for path in [*before.iterdir(), *after.iterdir()]})
    same, different, unpaired = filecmp.cmpfiles(before, after, names, shallow=False)
    for name in different:
        print(f"differs: {name}")
    print(f"{len(same)} the same, {len(different)} different, {len(unpaired)} on one side only")
    sys.exit(bool(different))


if __name__ == "__main__":
    main()
