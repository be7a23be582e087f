"""No modules of the API import each other, even inside a function or through `import_module`."""

import ast
import graphlib
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"


def imported_names(node):
    match node:
        case ast.If(test=ast.Name("TYPE_CHECKING")):
            return
        case ast.Import(names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module, names):
            yield module
            yield from (f"{module}.{alias.name}" for alias in names)
        case ast.Call(func=ast.Name("import_module"), args=[ast.Constant(name)]):
            yield name
    for child in ast.iter_child_nodes(node):
        yield from imported_names(child)


def test_api_modules_form_no_cycle():
    imports = {
        ".".join(path.relative_to(SOURCE).with_suffix("").parts): set(imported_names(ast.parse(path.read_bytes())))
        for path in (SOURCE / "eddyflow/api").rglob("*.py")
    }
    assert "eddyflow.api.state.variables" in imports["eddyflow.api.state.banks"]
    graphlib.TopologicalSorter(imports).prepare()  # Raises CycleError, which lists the modules.
