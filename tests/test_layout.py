"""The rules that keep the package easy to find one's way in."""

import ast
import re

import pytest

import mixmatch_jax
from mixmatch_jax.methods import METHODS
from tests.helpers import ROOT

PACKAGE = ROOT / "mixmatch_jax"
LAYERS = [
    "__main__",
    "cli",
    "report",
    "tabular",
    "inference",
    "training",
    "runs",
    "distributed",
    "config",
    "methods",
    "models",
    "augment",
    "data",
    "core",
    "support",
    "settings",
    "errors",
]
MODULES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
del MODULES[PACKAGE.relative_to(PACKAGE) / "__init__.py"]  # It gathers the public names, lazily.


def layer_of(path):
    return path.parts[0].removesuffix(".py")


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (".".join(filter(None, [getattr(node, "module", ""), alias.name])) for alias in node.names)


def test_imports_point_one_way():
    upward = [
        f"{path} imports {name}"
        for path, tree in MODULES.items()
        for name in imports(ast.walk(tree))
        if name.startswith("mixmatch_jax.") and LAYERS.index(name.split(".")[1]) < LAYERS.index(layer_of(path))
    ]
    assert not upward


def test_only_models_know_the_cpu_path_and_only_methods_know_each_other():
    private = {"models": r"mixmatch_jax\.models\.cpu", "methods": r"mixmatch_jax\.methods\.[a-z_]+\."}
    for layer, pattern in private.items():
        others = (tree for path, tree in MODULES.items() if layer_of(path) != layer)
        assert not [name for tree in others for name in imports(ast.walk(tree)) if re.match(pattern, name)]


def test_no_code_asks_which_method_it_has():
    classes = "|".join(kind.__name__ for kind in METHODS.values())
    asks = re.compile(rf"isinstance\(.*\b({classes})\b|method_name\(.*\) [=!]=")
    assert not [path for path, tree in MODULES.items() if asks.search(ast.unparse(tree))]


def test_nothing_private_to_jax_is_imported_with_a_module():
    assert not [path for path, tree in MODULES.items() if any("jax._src" in name for name in imports(tree.body))]


def test_tests_mirror_the_package():
    folders = {path.parent.relative_to(ROOT / "tests") for path in (ROOT / "tests").rglob("test_*.py")}
    assert {str(folder) for folder in folders if not (PACKAGE / folder).is_dir()} == {"experiments"}


@pytest.mark.parametrize("module", ["", ".core", ".methods", ".tabular"])
def test_every_public_name_has_a_docstring_and_is_listed(module):
    package, listed = pytest.importorskip(mixmatch_jax.__name__ + module), (ROOT / "docs/api.md").read_text()
    for name in package.__all__:
        assert re.search(rf"`{name}\b", listed), name
        docstring = getattr(package, name).__doc__ or ""
        assert name.isupper() or (docstring and not docstring.startswith(f"{name}(")), name
