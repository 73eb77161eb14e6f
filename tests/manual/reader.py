"""Does what a page of the manual shows, from top to bottom, in the working directory.

The directory holds `examples/`, `net.onnx`, which is the example network, and `net.tflite`.

| Block | Is |
|---|---|
| `sh` | run, and must succeed |
| `console` | run, and each `$ command` must print what follows it; `...` stands for anything |
| `python`, `pycon` | run, as a script or a doctest; a page's blocks share their names |
| `fortran`, `c` | put into a main program that is linked with `net.onnx`, and run |

A comment on the line before a block changes that:

| Comment | The block is |
|---|---|
| `<!-- file: NAME -->` | saved, for a later command |
| `<!-- fragment: OPTIONS -->` | linked with `net.onnx` as these options compile it |
| `<!-- excerpt: PATH -->` | looked for in this file of the project |
| `<!-- needs: MODULE... -->` | run where these are installed, with the others that need the same |
| `<!-- not run: REASON -->` | left alone |

`<!-- setup: COMMAND -->` runs a command that the page does not show.
"""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

from rosec.cli.main import main
from tests.manual.pages import ROOT

_NOT_CODE = ("", "text", "json", "mlir", "llvm", "diff", "cmake", "toml")
_FORTRAN_PROGRAM = """\
program main
  use net
  implicit none
  integer, parameter :: n = 4, nx = 2, ny = 3, nz = 2
  real :: x(3, n) = 0.5, y(3, n)
  integer :: i, stat = 0
  character(200) :: errmsg
  block
{code}
  end block
  if (stat /= 0) error stop errmsg
end program
"""
_C_PROGRAM = """\
#include "net.h"
{includes}
enum {{ n = 4 }};
float x[3 * n], y[3 * n];
void read_sensors(float *values) {{ values[0] = values[1] = values[2] = 0.5f; }}
int main(void) {{
{code}
}}
"""


class Reader:
    def __init__(self):
        shutil.copytree(ROOT / "examples", "examples")
        shutil.copy("examples/chemistry.onnx", "net.onnx")
        shutil.copy(ROOT / "tests/frontend/tflite/exported/image_int8.tflite", "net.tflite")
        self._names = {"__name__": "__main__"}
        self._libraries = {}

    def follow(self, block):
        match block.mark:
            case "not run":
                pass
            case "file":
                Path(block.argument).parent.mkdir(parents=True, exist_ok=True)
                Path(block.argument).write_text(block.code)
            case "excerpt":
                _expect(f"...\n{block.code}...", (ROOT / block.argument).read_text())
            case "fragment":
                self._run_fragment(block.language, block.code, block.argument)
            case None | "needs":
                self._run(block.language, block.code)
            case _:
                raise AssertionError(f"'{block.mark}' is not a known comment")

    def _run(self, language, code):
        match language:
            case "sh":
                _succeed(code)
            case "console":
                for command, shown in re.findall(
                    r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", code, re.M
                ):
                    _expect(shown, _shell(command).stdout if shown else _succeed(command))
            case "python":
                exec(code, self._names)
            case "pycon":
                test = doctest.DocTestParser().get_doctest(code, {}, "the block", None, 0)
                test.globs, faults = self._names, []
                runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
                runner.run(test, out=faults.append, clear_globs=False)
                assert not faults, "".join(faults)
            case "fortran" | "c":
                self._run_fragment(language, code, "")
            case _:
                assert language in _NOT_CODE, f"there is no way to run {language}"

    def _run_fragment(self, language, code, options):
        is_mcu, folder = "--target=mcu" in options, self._library(options)
        if language == "fortran":
            name, program = "main.f90", _FORTRAN_PROGRAM.format(code=code)
            build = "gfortran -fcheck=all -ffree-line-length-none"
        else:
            includes, rest = _partition(code, lambda line: line.startswith("#include"))
            name, program = "main.c", _C_PROGRAM.format(includes=includes, code=rest)
            build = f"{'gcc' if is_mcu else 'gfortran'} -Werror"
        (folder / name).write_text(program)
        model = "$(ls *.c | grep -v main.c)" if is_mcu else "libnet.a"
        _succeed(f"cd {folder}; {build} -fopenmp -foffload=disable {name} {model} -lm; ./a.out")

    def _library(self, options):
        if options not in self._libraries:
            folder = self._libraries[options] = Path(f".fragments-{len(self._libraries)}")
            words = ["net.onnx", "--target=fortran", "-o", str(folder), *shlex.split(options)]
            assert main(words) == 0
            if "--target=mcu" not in options:
                _succeed(f"make -C {folder} FFLAGS=-O0")
        return self._libraries[options]


def _partition(code, is_first):
    lines = code.splitlines(keepends=True)
    return "".join(filter(is_first, lines)), "".join(line for line in lines if not is_first(line))


def _shell(script):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    # Unbuffered, so that results and messages come in the order that a terminal shows.
    environment = {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1", "MAKEFLAGS": ""}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(["bash", "-ec", script], env=environment, text=True, **streams)


def _succeed(script):
    result = _shell(script)
    assert result.returncode == 0, f"{script}\nfailed:\n{result.stdout}"
    return result.stdout


def _expect(shown, found):
    """Indentation, blank lines and the widths of columns do not count."""

    def lines(text):
        return [" ".join(line.split()) for line in text.splitlines() if line.strip()]

    def pattern(line):
        return (
            r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        )

    text = "".join(f"{line}\n" for line in lines(found))
    is_same = re.fullmatch("".join(map(pattern, lines(shown))), text)
    assert is_same, f"the page shows\n{shown}\nand not\n{found}"
