"""The kit for a GPU machine runs away from the repository, so it must hold every script that it imports."""

import ast

from gpu_kit import PEERS, SCRIPTS, TESTS


def test_the_kit_holds_every_script_that_it_imports():
    ours = {path.stem: path for path in TESTS.glob("*/*.py")}
    for script in SCRIPTS + PEERS:
        nodes = list(ast.walk(ast.parse(ours[script].read_text())))
        imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        imported |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
        assert imported & ours.keys() <= {*SCRIPTS, *PEERS}, script
