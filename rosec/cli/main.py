"""`rosec`: picks the command, and reads its arguments."""

import atexit
import gc
import sys
from collections.abc import Sequence

from rosec.cli.arguments import options_from
from rosec.cli.commands import bench, compile, convert, inspect, run, verify, weights
from rosec.cli.errors import exit_status
from rosec.cli.watching import progress_on_terminal, remarks
from rosec.driver.compilation import pipeline_text, quantized
from rosec.driver.sources import Quantized

_COMMANDS = {"verify": verify, "run": run, "bench": bench, "inspect": inspect, "weights": weights}


def main(arguments: Sequence[str] | None = None) -> int:
    words = [*(sys.argv[1:] if arguments is None else arguments)]
    if words[:1] == ["convert"]:  # It compiles nothing, so it has none of the others' options.
        given = convert.make_parser().parse_args(words[1:])
        return exit_status("rosec", lambda: convert.execute(given))
    command = _COMMANDS[words.pop(0)] if words and words[0] in _COMMANDS else compile
    args = command.make_parser().parse_intermixed_args(words)
    # IR is many small objects that live to the end; at the default rate they are scanned in vain.
    gc.set_threshold(100_000, 10, 10)
    atexit.register(gc.freeze)

    def execute() -> None:
        options = options_from(args, args.target)
        if args.print_pipeline:
            print(pipeline_text(args.model, options), flush=True)
        with remarks() if args.remarks else progress_on_terminal():
            # Once, since a command may compile several times.
            args.model = quantized(args.model, options)
            if isinstance(args.model, Quantized):
                print(args.model.quantization, file=sys.stderr, flush=True)
            command.execute(args, options)

    return exit_status("rosec", execute)


if __name__ == "__main__":
    sys.exit(main())
