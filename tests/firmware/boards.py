"""Builds a program around `mcu` output as firmware, and runs it on QEMU."""

import numpy as np

from rosec import api
from rosec.harness.board import BOARDS
from rosec.harness.cross import core_flags
from rosec.harness.tools import RUNTIME, STRICT_C, find_command, find_tool, run_tool
from rosec.machine import machine_for

WARNINGS = (*STRICT_C, "-Wshadow", "-Wcast-qual")
PRELUDE = """\
#include <string.h>
#include "core.h"
#include "net.h"
#include "semihosting.h"
#define CHECK(c) do { if (!(c)) semihosting_fail("failed: " #c "\\n"); } while (0)
#define GIVE(x) semihosting_write(response, &(x), sizeof(x))
static int response;
static void test(void);
extern volatile uint32_t board_stack_bottom[];

int main(void) {
    volatile uint32_t *top, *word;
    response = semihosting_open("response", SEMIHOSTING_WRITE);
    __asm__ volatile(READ_STACK_POINTER : "=r"(top));
    for (word = board_stack_bottom; word < top; word++) *word = 0xC5C5C5C5u;
    test();
    for (word = board_stack_bottom; *word == 0xC5C5C5C5u;) word++;
    CHECK((top - word) * 4 <= NET_STACK_BYTES);
    return 0;
}
"""


def compiled(folder, model, **options):
    options = api.Options("mcu", name="net", train=True, **options)
    api.compile_model(model, options).write(folder)
    return folder


def c_array(name, array):
    kind = {"float32": "float", "float64": "double", "int64": "int64_t"}[array.dtype.name]
    suffix = "f" * (kind == "float")
    rows = (
        ", ".join(f"{x.hex()}{suffix}" if isinstance(x, float) else str(x) for x in row)
        for row in array.reshape(len(array), -1).tolist()
    )
    size = f"[{len(array)}][{array[0].size}]"
    return f"static const {kind} {name}{size} = {{{{{'}, {'.join(rows)}}}}};\n"


def link(folder, text, flags=("-O2",), cpu="cortex-m4", **arrays):
    """`text` defines `test`, and sees each array as rows. Only the model gets the `flags`."""
    (folder / "main.c").write_text(PRELUDE + "".join(map(c_array, arrays, arrays.values())) + text)
    cc = [*find_command("arm-none-eabi-gcc"), *core_flags(machine_for(cpu)), *WARNINGS]
    apart = ("-ffunction-sections", "-fdata-sections")
    run_tool("the build", [*cc, *flags, *apart, "-c", "net.c"], folder)
    board = [RUNTIME / "board" / name for name in ("startup.c", "semihosting.c")]
    command = [
        *cc,
        "-O1",
        "-I",
        RUNTIME / "board",
        *BOARDS[cpu].link_flags,
        *apart,
        "-Wl,--gc-sections",
    ]
    run_tool(
        "the build",
        [*command, "main.c", *board, *folder.glob("net_*.c"), "net.o", "-lm", "-o", "firmware"],
        folder,
    )
    return folder / "firmware"


def run(firmware, cpu="cortex-m4", dtype=np.float32):
    """All that it has passed to `GIVE`."""
    quiet = ("-nic", "none", "-display", "none", "-monitor", "none", "-serial", "null")
    emulator = [find_tool("qemu-system-arm"), "-M", BOARDS[cpu].machine, *quiet, "-semihosting"]
    run_tool("the firmware", [*emulator, "-kernel", firmware], firmware.parent, timeout=60)
    return np.fromfile(firmware.parent / "response", dtype)
