"""Time full-sized models and input pipelines on eddyflow and its peers, and print a Markdown table.

    python benchmarks/models.py [--peers PYTHON] [--tf1 PYTHON] [NAME ...]

Each time comes from a process of its own, with an empty code cache. The peers are TensorFlow 2, ONNX Runtime for the
`_infer` models, and TensorFlow 1.15 if it is in .peers/tf1 or `--tf1` names it. Results must agree.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

from run import ROOT, default_peers, figure

WORKLOADS = ROOT / "benchmarks" / "workloads"
PEERS = ("TensorFlow 1.15", "TensorFlow 2", "ONNX Runtime")


def measure(command: list[str], engine: str, file: Path, name: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [*command, WORKLOADS / "measure_model.py", engine, file, name],
            cwd=folder,
            env=dict(os.environ, EDDYFLOW_CACHE=folder),
            capture_output=True,
            text=True,
        )
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\n{name} failed on {command[0]} ({engine})")
    return json.loads(done.stdout.splitlines()[-1])


def compare(file: Path, name: str, peers_python: str, tf1_python: Path) -> tuple[float, float]:
    """Print one row. Returns how many times as fast we are as the fastest peer, warm and early."""
    ours = measure([sys.executable, "-m", "eddyflow", "run"], "graph", file, name)
    peers = {"TensorFlow 2": measure([peers_python], "graph", file, name)}
    if tf1_python.exists():
        peers["TensorFlow 1.15"] = measure([str(tf1_python)], "graph", file, name)
    early, peak = (min(peer[key] for peer in peers.values()) for key in ("early", "peak"))
    if name.endswith("_infer"):
        peers["ONNX Runtime"] = measure([peers_python], "onnx", file, name)
    for engine, peer in peers.items():
        if not abs(ours["digest"] - peer["digest"]) <= 1e-3 * abs(peer["digest"]):
            sys.exit(f"{name}: the result differs from {engine}'s: {ours['digest']} and {peer['digest']}")
    ratios = min(peer["warm"] for peer in peers.values()) / ours["warm"], early / ours["early"]
    times = [figure(row["warm"] * 1e3) if row else "" for row in (ours, *map(peers.get, PEERS))]
    cells = [f"`{name}`", *times, *(f"{ratio:.2f}" for ratio in ratios), f"{ours['peak']:.0f} / {peak:.0f}"]
    print("| " + " | ".join(cells) + " |", flush=True)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peers", type=os.path.abspath)
    parser.add_argument("--tf1", type=lambda path: Path(path).absolute(), default=ROOT / ".peers/tf1/bin/python")
    args = parser.parse_args()
    peers = args.peers or default_peers()
    for file in (WORKLOADS / "models.py", WORKLOADS / "pipelines.py"):
        names = re.findall(r"^def (\w+)\(feed\)", file.read_text(), re.MULTILINE)
        names = [name for name in names if name in args.names or not args.names]
        if not names:
            continue
        header = ["Workload", "eddyflow, ms", *PEERS, "× fastest peer", "× early", "Peak MB: ours / TensorFlow"]
        print("| " + " | ".join(header) + " |\n|---" + "|--:" * (len(header) - 1) + "|")
        warm, early = zip(*(compare(file, name, peers, args.tf1) for name in names))
        print(f"\nGeometric mean: {geometric_mean(warm):.2f}× the fastest peer, {geometric_mean(early):.2f}× early\n")


if __name__ == "__main__":
    main()
