import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
OUTPUTS = {
    "demo": r"noise 0\.99.*noise 0\.1\d.*interpreted +[\d.]+ ms.*native +[\d.]+ ms",
    "dependency_added_later": r"before 0\n.*after 3\n",
    "depth_filter": r"decay 0\.70",
    "head_in_cond": r"hidden/kernel.*with boxes 0\.0\d.*with none 0\.00",
    "layer_per_iteration": r"\(5, 4, 4\).*cost \d\d\.\d\d -> [01]\.\d\d",
    "million_steps": r"4000 steps: gradient of 0\.004",
    "ode_second_derivative": r"solver (\S+ \S+ \S+)\nexact  \1\n",
    "python_loops": r"34 records; 77031 takes 350 steps\n",
    "row_updates": r"500 rows hold 4\n",
}
ARGUMENTS = {"million_steps": ["4000"]}


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_example(name):
    command = [sys.executable, "-m", "eddyflow", "run", EXAMPLES / f"{name}.py", *ARGUMENTS.get(name, ())]
    printed = subprocess.check_output(command, text=True)
    assert re.search(OUTPUTS[name], printed, re.DOTALL), printed
