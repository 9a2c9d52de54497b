"""The package's shape: no cycles, and no layer that asks what kind of part it holds."""

import ast
import graphlib
from pathlib import Path

import csbench
from csbench.model import registry

ROOT = Path(csbench.__file__).parent
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text(encoding="utf-8"))
    )
    for path in ROOT.rglob("*.py")
}


def imported_by(tree):
    """Those inside functions and under TYPE_CHECKING count too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in TREES else node.module


def test_no_import_is_circular():
    graph = {name: set(imported_by(tree)) & TREES.keys() for name, tree in TREES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)


def test_no_code_tests_for_a_built_in_parts_class():
    parts = {
        each.__name__ for kind in registry.PLURALS for each in registry.built_in(kind).values()
    }
    parts |= {
        "Stack",
        "FromStack",
        "GivenMatrices",
        "GivenSignals",
        "Quantiser",
        "Bins",
        "LazyMatrix",
    }
    tested = [
        (module, name.id)
        for module, tree in TREES.items()
        for call in ast.walk(tree)
        if isinstance(call, ast.Call)
        and getattr(call.func, "id", "") in ("isinstance", "issubclass")
        for name in ast.walk(call.args[1])
        if isinstance(name, ast.Name) and name.id in parts
    ]
    assert not tested
