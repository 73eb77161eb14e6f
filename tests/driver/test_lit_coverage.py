"""Nothing is added to the compiler without a lit test."""

import ast
import re
import traceback
from pathlib import Path

import pytest
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

from rosec import backends, dialects, passes, targets
from rosec.options import TARGETS

LIT = Path(__file__).parents[1] / "lit"
OWN_DIALECTS = [
    each for each in dialects.DIALECTS if next(each.operations).__module__.startswith("rosec.")
]


def is_checked(path, argument):
    """Whether a RUN line has this argument, and gives its output to FileCheck."""
    return path.is_file() and re.search(rf"RUN: .*{argument}.*\| filecheck", path.read_text())


def test_each_pass_has_a_file_that_runs_it():
    def is_tested(name):
        stage = passes.PASSES[name].__module__.split(".")[-2]
        return is_checked(LIT / "passes" / stage / f"{name}.mlir", rf"[ ,'\"]{name}[ ,{{'\"]")

    assert [name for name in passes.PASSES if not is_tested(name)] == []


def test_each_pass_that_is_written_is_registered():
    sources = Path(passes.__file__).parent.glob("*/*.py")
    written = (path for path in sources if re.search(r"^class .*Pass\):", path.read_text(), re.M))
    assert {path.stem.replace("_", "-") for path in written} == passes.PASSES.keys()


@pytest.mark.parametrize("dialect", OWN_DIALECTS, ids=lambda dialect: dialect.name)
def test_each_operation_is_printed_and_parsed_again(dialect):
    path = LIT / "dialects" / f"{dialect.name}.mlir"
    assert is_checked(path, r"\| rosec-opt")
    checked = re.findall(r"\w+\.\w+", "\n".join(re.findall("// CHECK.*", path.read_text())))
    assert [op.name for op in dialect.operations if op.name not in checked] == []


def test_each_back_end_has_a_folder_that_runs_it():
    languages = {path.parent.name for path in Path(backends.__file__).parent.glob("*/__init__.py")}
    assert languages - {"upstream"} | {"mcu"} == set(TARGETS) == targets.TARGETS.keys()
    for language in languages:
        files = (LIT / "backends" / language).glob("*.mlir")
        assert any(is_checked(path, f"-t {language} ") for path in files), language


def rules():
    """Each place in the dialects that can refuse an operation, with its source."""
    for path in Path(dialects.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Call(func=ast.Name("check" | "VerifyException")):
                    yield (str(path), node.lineno), ast.unparse(node)


def places_that_refuse(text):
    with pytest.raises(VerifyException) as refusal:
        Parser(dialects.make_context(), text).parse_module().verify()
    return {(frame.filename, frame.lineno) for frame in traceback.extract_tb(refusal.tb)}


def test_each_rule_of_a_verifier_is_broken_by_some_case():
    files = (LIT / "dialects").glob("invalid-*.mlir")
    cases = (case for path in files for case in path.read_text().split("// -----"))
    reached = set().union(*map(places_that_refuse, cases))
    assert [source for place, source in rules() if place not in reached] == []
