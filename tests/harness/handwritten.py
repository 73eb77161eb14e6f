"""Output folders written by hand, so that the harness is tested apart from the compiler."""

import json

from rosec.artifact import Artifact

HEADER = """\
#include <stdint.h>
int net_run(const float *x, float *y);
float *net_input_0(void);
float *net_output_0(void);
"""


def manifest_text(dims=(), inputs=([4],), outputs=([4],), dtype="float32", cpu="cortex-m4"):
    def arguments(prefix, shapes):
        return [
            {"name": f"{prefix}{index}", "dtype": dtype, "shape": shape}
            for index, shape in enumerate(shapes)
        ]

    run = {
        "symbol": "net_run",
        "dims": dims,
        "batch": None,
        "inputs": arguments("x", inputs),
        "outputs": arguments("y", outputs),
    }
    fields = {"name": "net", "weights_file": None, "weight_bytes": 0, "scratch_bytes": 32}
    return json.dumps(
        {"format": 1, "target": "mcu", "cpu": cpu, **fields, "functions": {"run": run}}
    ).encode()


def mcu_artifact(body, arena_floats=8, cpu="cortex-m4"):
    """A model from four floats `x` to four floats `y`, whose `net_run` has this body."""
    source = f"""\
#include "net.h"
static float arena[{arena_floats}];
float *net_input_0(void) {{ return arena; }}
float *net_output_0(void) {{ return arena + 4; }}
int net_run(const float *x, float *y) {{
    (void)x, (void)y;
    {body}
    return 0;
}}
"""
    files = {"net.c": source.encode(), "net.h": HEADER.encode(), "net.json": manifest_text(cpu=cpu)}
    return Artifact("net", files)
