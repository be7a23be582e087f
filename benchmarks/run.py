"""Time the workloads on eddyflow, TensorFlow and JAX, one after the other, and print a Markdown table.

    python benchmarks/run.py [--peers PYTHON] [--memory] [--chart FILE.svg] [NAME ...]

The peers' Python needs tensorflow, tf-keras and jax. By default it is made in .peers/new on first use.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

from workloads.measure import JACOBIANS, LOOPS, OTHERS

ROOT = Path(__file__).resolve().parent.parent
MEASURE = str(ROOT / "benchmarks" / "workloads" / "measure.py")
PEERS = ("tensorflow", "tf-keras", "jax", "pillow", "tf2onnx", "onnxruntime")


def default_peers() -> str:
    folder = ROOT / ".peers" / "new"
    if not (folder / "bin" / "python").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check", *PEERS], check=True)
    return str(folder / "bin" / "python")


def measure(command: list[str], names: list[str]) -> dict[str, dict]:
    """The code cache starts empty, so the time to the first result includes compiling."""
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(
            [*command, *names], env=dict(os.environ, EDDYFLOW_CACHE=cache), capture_output=True, text=True
        )
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\n{command[0]} failed")
    return {row["name"]: row for row in map(json.loads, done.stdout.splitlines())}


def figure(value: float) -> str:
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def chart(ratios: dict[str, float]) -> str:
    """Bars on a logarithmic scale, from the line where we equal the faster peer."""

    def x(ratio: float) -> float:
        return 270 + 55 * math.log2(ratio)

    height = 24 * len(ratios) + 60
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20" font-weight="bold">Speed as a multiple of the faster of TensorFlow and JAX</text>',
    ]
    for tick in (0.5, 1, 2, 4, 8, 16, 32, 64, 128):
        parts.append(
            f'<path d="M{x(tick)} 32V{height - 24}" stroke="{"#444" if tick == 1 else "#ddd"}"/>'
            f'<text x="{x(tick)}" y="{height - 8}" text-anchor="middle">{tick}</text>'
        )
    for row, (name, ratio) in enumerate(ratios.items()):
        left, right, y = min(x(1), x(ratio)), max(x(1), x(ratio)), 36 + 24 * row
        parts.append(
            f'<text x="10" y="{y + 13}">{name}</text><rect x="{left:.0f}" y="{y}" width="{right - left:.0f}" '
            f'height="17" fill="{"#2a6fb0" if ratio >= 1 else "#c8452d"}"/>'
            f'<text x="{right + 5:.0f}" y="{y + 13}">{figure(ratio)}</text>'
        )
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=LOOPS + OTHERS + JACOBIANS)
    parser.add_argument("--peers")
    parser.add_argument("--memory", action="store_true", help="also run each workload alone, for its peak memory")
    parser.add_argument("--chart", type=Path)
    args = parser.parse_args()
    peers = args.peers or default_peers()
    engines = [
        [sys.executable, "-m", "eddyflow", "run", MEASURE, "graph"],
        [peers, MEASURE, "graph"],
        [peers, MEASURE, "jax"],
    ]
    ours, tf, jax = results = [measure(engine, args.names) for engine in engines]
    header = [
        "Workload",
        "eddyflow, ms",
        "TensorFlow, ms",
        "JAX, ms",
        "× faster peer",
        "First result, s: eddyflow / JAX",
    ]
    header += ["Peak MB: eddyflow / TensorFlow / JAX"] * args.memory
    print("| " + " | ".join(header) + " |\n|---" + "|--:" * (len(header) - 1) + "|")
    ratios = {}
    for name in args.names:
        if not abs(ours[name]["digest"] - tf[name]["digest"]) <= 1e-4 * abs(tf[name]["digest"]):
            sys.exit(f"{name}: the result differs from TensorFlow's: {ours[name]['digest']} and {tf[name]['digest']}")
        times = [result[name]["warm"] for result in results]
        ratios[name] = min(times[1:]) / times[0]
        cells = [
            f"`{name}`",
            *(figure(seconds * 1e3) for seconds in times),
            figure(ratios[name]),
            f"{ours[name]['first']:.3f} / {jax[name]['first']:.3f}",
        ]
        if args.memory:
            cells.append(" / ".join(f"{measure(engine, [name])[name]['peak'] / 1e6:.0f}" for engine in engines))
        print("| " + " | ".join(cells) + " |", flush=True)
    print()
    if set(LOOPS) <= set(ratios):
        over_tf = geometric_mean(tf[name]["warm"] / ours[name]["warm"] for name in LOOPS)
        sooner = geometric_mean(jax[name]["first"] / ours[name]["first"] for name in LOOPS)
        print(
            f"The {len(LOOPS)} loops, geometric mean: {geometric_mean(map(ratios.get, LOOPS)):.2f}× the faster peer, "
            f"{over_tf:.0f}× TensorFlow; first result {sooner:.2f}× as soon as JAX's\n"
        )
    if args.chart:
        args.chart.write_text(chart(ratios))


if __name__ == "__main__":
    main()
