"""The text of docs/operators.md, from the importers' tables and the conformance results.

`python -m scripts.operators_page` rewrites only the section that needs no results.
"""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import onnx

from rosec.frontend import operator_names
from rosec.frontend.tflite.signed import COMPUTING
from rosec.frontend.tflite.table import operators as lite_operators
from scripts.tally import Outcome, Verdict

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
UNROUNDED = "Compared with `onnx.reference` where the stored outputs have only four decimals"
_LITE_HEADING = "## TensorFlow Lite and circle"
_SEVERAL = "(graphs of several operators)"


def operators_page(
    models: Mapping[str, onnx.ModelProto], results: Mapping[str, Mapping[str, Outcome]]
) -> str:
    cases = defaultdict(list)
    for name in models:
        cases[_operator_of(name, models)].append(name)
    defined = operator_names()
    known = {_qualified(s.domain, s.name) for s in onnx.defs.get_all_schemas() if not s.deprecated}

    def passed(names: Iterable[str], way: str) -> int:
        return sum(results[way][name].verdict is Verdict.PASSED for name in names)

    def notes(names: Sequence[str]) -> str:
        outcomes = [results[way][name] for way in results for name in names]
        found = {_note(outcome) for outcome in outcomes} - {""}
        return "<br>".join(sorted(found))

    totals = [
        [f"`{way}`", len(models)]
        + [sum(each.verdict is verdict for each in outcomes.values()) for verdict in Verdict]
        + [f"{passed(models, way) / len(models):.1%}"]
        for way, outcomes in results.items()
    ]
    rows = [
        [name, len(cases[name]), *(passed(cases[name], way) for way in results), notes(cases[name])]
        for name in sorted({*defined, *cases})
    ]
    sections = [
        "# Operators",
        "<!-- Written by `make conformance`. Change the importer or the script, not this page. -->",
        f"rosec defines {len(defined)} operators of ONNX, at opsets 7 to"
        f" {onnx.defs.onnx_opset_version()}, and those of"
        " [TensorFlow Lite and circle](#tensorflow-lite-and-circle) at the end of this page."
        " A node or an attribute that it does not define is refused by name.",
        "## Conformance",
        f"These are the operator cases of onnx {onnx.__version__} that have plain numeric tensors"
        " and are not about training, `Dropout` aside, judged by the rule of"
        " [`rosec verify`](command-line.md#rosec-verify). An input that decides a shape is fixed"
        " with `--bind`, as its refusal suggests. Outputs that hang on NumPy's generator are"
        " compared with ONNX Runtime, [given the same noise](random.md#verifying).",
        _table(["Target", "Cases", *(v.value.capitalize() for v in Verdict), "Share"], totals),
        "## By operator",
        "A case that spells out an operator's function body counts under that operator.",
        _table(["Operator", "Cases", *(f"Passed: `{way}`" for way in results), "Notes"], rows),
        "## Not defined",
        ", ".join(sorted(known - {*defined})) + ".",
    ]
    return "\n\n".join([*map(_wrapped, sections), lite_section()])


def lite_section() -> str:
    rows = [
        [name, ", ".join([*each.types, *["uint8"] * (name in COMPUTING)]) or "any", each.note]
        for name, each in sorted(lite_operators().items())
    ]
    sections = [
        _LITE_HEADING,
        f"rosec defines {len(rows)} of their operators. The types are those of the activations:"
        " int8 and int16 are quantised, and both take int8 weights. uint8 is"
        " [TensorFlow 1's quantisation](tflite.md#older-uint8-models). Any other operator, type or"
        " option is refused by name, except Micro's [signal operators](tflite.md#audio)."
        " [TensorFlow Lite and circle](tflite.md) says how they are checked.",
        _table(["Operator", "Types", "Notes"], rows),
    ]
    return "\n\n".join(map(_wrapped, sections)) + "\n"


def _qualified(domain: str, name: str) -> str:
    return f"{domain}.{name}" if domain else name


def _operator_of(case: str, models: Mapping[str, onnx.ModelProto]) -> str:
    model = models.get(case.partition("_expanded")[0], models[case])
    nodes = [node for node in model.graph.node if node.op_type != "Constant"] or model.graph.node
    operators = {_qualified(node.domain, node.op_type) for node in nodes}
    return operators.pop() if len(operators) == 1 else _SEVERAL


def _note(outcome: Outcome) -> str:
    if outcome.verdict is Verdict.PASSED:
        is_bound = outcome.detail.startswith("--bind")
        return "Needs `--bind` for inputs that decide a shape" if is_bound else outcome.detail
    if outcome.verdict is not Verdict.REFUSED:
        return f"**{outcome.verdict.value.capitalize()}**"
    # The last line, without the node that it names and the advice that follows.
    cause = re.sub(r"^.*?\): |;.*", "", outcome.detail.splitlines()[-1].strip())
    return "Refused: " + cause.replace("|", r"\|")


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _wrapped(section: str) -> str:
    return section if section[0] in "|<" else textwrap.fill(section, 100, break_on_hyphens=False)


if __name__ == "__main__":
    before, _, _ = PAGE.read_text(encoding="utf-8").partition(_LITE_HEADING)
    PAGE.write_text(f"{before.rstrip()}\n\n{lite_section()}", encoding="utf-8")
