"""No module imports itself by way of others, even inside a function or for type checking alone."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import networkx as nx
import pytest

import rayjt


def import_graph(package):
    """An arrow from each module below this folder to each of them that one of its import statements names."""
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package.rglob("*.py")
    }
    graph = nx.DiGraph()
    for module, path in paths.items():
        parent = ".".join(path.relative_to(package.parent).parent.parts)
        for statement in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(statement, ast.Import):
                names = [alias.name for alias in statement.names]
            elif isinstance(statement, ast.ImportFrom):
                source = resolve_name("." * statement.level + (statement.module or ""), parent)
                members = (f"{source}.{alias.name}" for alias in statement.names)
                names = [member if member in paths else source for member in members]
            else:
                continue
            graph.add_edges_from((module, name) for name in names if name in paths)
    return graph


def circles(graph):
    return [sorted(modules) for modules in nx.strongly_connected_components(graph) if len(modules) > 1]


def test_the_package_has_no_import_circle():
    graph = import_graph(Path(rayjt.__file__).parent)
    assert graph.has_edge("rayjt.cli", "rayjt.cli.program")
    assert circles(graph) == []


@pytest.mark.parametrize(
    "back",
    [
        "import shop.till",
        "def pay():\n    from shop.till import total",
        "if TYPE_CHECKING:\n    from shop import till",
        "from .till import total",
        "from . import till",
    ],
)
def test_every_way_to_close_a_circle_is_seen(back, tmp_path):
    (tmp_path / "shop").mkdir()
    for name, source in {"__init__": "", "till": "from shop import basket", "basket": back}.items():
        (tmp_path / "shop" / f"{name}.py").write_text(source)
    assert circles(import_graph(tmp_path / "shop")) == [["shop.basket", "shop.till"]]
