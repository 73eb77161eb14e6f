"""The manual's commands and programs work. `reader.py` says how to write a page for this."""

import re

import pytest

from rosec.cli.commands import bench, compile, convert, inspect, run, verify, weights
from rosec.harness.tools import find_tool
from tests.manual.pages import PAGES, ROOT, anchors_in, blocks_in, prose_of
from tests.manual.reader import Reader


def readings():
    for page in PAGES:
        blocks = [*blocks_in(page.read_text())]
        for needs in dict.fromkeys(block.needs for block in blocks):
            chosen = [block for block in blocks if block.needs == needs]
            yield pytest.param(page, chosen, id="-".join([page.stem, *needs.split()]))


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Reader()


@pytest.mark.parametrize(("page", "blocks"), [*readings()])
def test_a_page_works_from_top_to_bottom(reader, page, blocks):
    for tool in ("make", "cc", "gfortran", "arm-none-eabi-gcc", "qemu-system-arm"):
        find_tool(tool)
    for module in blocks[0].needs.split():
        pytest.importorskip(module)
    for block in blocks:
        try:
            reader.follow(block)
        except Exception as error:
            error.add_note(f"in the block at {page.relative_to(ROOT)}:{block.line}")
            raise


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nfalse\ntrue\n```",
        "<!-- setup: false -->",
        "```console\n$ echo one; echo two\none\n```",
        "```console\n$ echo one\n...\ntwo\n```",
        "```console\n$ false\n```",
        "```python\nassert 1 == 2\n```",
        "```pycon\n>>> 1 + 1\n3\n```",
        "```fortran\ncall net_run(x, y(:2, :), stat, errmsg)\n```",
        "<!-- fragment: --target=mcu -->\n```c\nnet_walk(x, y);\n```",
        "<!-- excerpt: rosec/api.py -->\n```python\ndef absent(): ...\n```",
        "<!-- skip: a comment that is not known -->\n```sh\ntrue\n```",
        "```bash\ntrue\n```",
    ],
)
def test_a_wrong_page_fails(reader, text):
    find_tool("gfortran")
    (block,) = blocks_in(text)
    with pytest.raises(AssertionError):
        reader.follow(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page.read_text())
    ):
        goal = page.parent / (path or page.name)
        assert goal.exists()
        assert not anchor or anchor in anchors_in(goal.read_text()), f"{path}#{anchor}"


@pytest.mark.parametrize("command", [compile, verify, run, bench, inspect, weights, convert])
def test_the_manual_has_every_option(command):
    def options_in(text):
        return {*re.findall(r"--[a-z-]+", text)}

    documented = options_in((ROOT / "docs" / "command-line.md").read_text())
    assert options_in(command.make_parser().format_help()) <= documented
