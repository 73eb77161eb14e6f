"""`rosec weights`: from a model to its weights file, and from such a file back to ONNX."""

import argparse
import sys
from pathlib import Path

from rosec.artifact.results import write_result
from rosec.cli.arguments import files_read
from rosec.cli.parsers import parser_with_target
from rosec.errors import UsageError
from rosec.options import Options
from rosec.targets import target_for

_DESCRIPTION = """\
Write a model's weights file, or with --from, the ONNX model with a file's weights in it.
An OUTPUT that ends in .weights is always a weights file, such as that of a checkpoint.
One file serves every host target, so it is the same whatever the options.
For mcu it writes an image for flash, and needs the options that the code was compiled with.
With --train among those, --from takes the bytes of the firmware's trained parameters."""


def make_parser() -> argparse.ArgumentParser:
    parser = parser_with_target("rosec weights", _DESCRIPTION, default="fortran")
    parser.usage = "rosec weights MODEL [--from FILE] -o OUTPUT [options]"
    parser.add_argument(
        "--from", dest="source", type=Path, metavar="FILE", help="the weights to put in the model"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="the weights file, or the new model"
    )
    return parser


def execute(args: argparse.Namespace, options: Options) -> None:
    from rosec.driver import weights
    from rosec.driver.compilation import loaded

    is_image = target_for(options).has_images
    if is_image and args.source is not None and not options.train:
        raise UsageError(
            "an image is compiled output, and --from cannot make a model of it; "
            "for the parameters that firmware has trained, add --train"
        )
    is_file = args.output.suffix == ".weights"
    if is_image and args.source is not None and is_file:
        raise UsageError("for firmware --from writes an ONNX model; name it as one with -o")
    (model, options), inputs = loaded(args.model, options), files_read(args)
    if args.source is None:
        content = weights.image_of(model, options) if is_image else weights.file_of(model)
    elif is_image:
        content = weights.model_trained_by_firmware(model, options, args.source)
    else:
        content = (weights.file_from if is_file else weights.model_with)(model, args.source)
    write_result(args.output, content, inputs=[*inputs, *filter(None, [args.source])])
    print(f"wrote {args.output}: {len(content):,} bytes", file=sys.stderr)
