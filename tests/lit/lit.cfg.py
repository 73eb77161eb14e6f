# ruff: noqa: F821  (lit provides `config`)
import os
import sysconfig
from pathlib import Path

import lit.formats

config.name = "rosec"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".onnxtxt"]
config.test_source_root = str(Path(__file__).parent)

# rosec-opt and filecheck come from the environment that runs lit, activated or not.
config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
# It is this tree that is tested, whichever one that environment has installed.
config.environment["PYTHONPATH"] = str(Path(__file__).parents[2])
