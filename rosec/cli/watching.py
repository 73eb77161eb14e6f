"""What a command says on standard error while it compiles."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from rosec import progress


def remarks() -> AbstractContextManager[None]:
    from rosec.cli.tracing import print_remarks
    from rosec.driver.pipeline import observing

    return observing(print_remarks)


@contextmanager
def progress_on_terminal() -> Iterator[None]:
    """For a person who is watching, and not for a pipe or a log."""
    if not sys.stderr.isatty():
        yield
        return
    from rosec.driver.pipeline import Stage, observing

    def report(stage: Stage) -> None:
        if not stage.remaining:
            progress.report("generating code")
            return
        of = "" if stage.function == "run" else f" of the {stage.function}"
        count = f"{stage.number + 1}/{stage.number + len(stage.remaining)}"
        progress.report(f"pass {count}{of}: {stage.remaining[0].name}")

    with progress.shown(), observing(report):
        progress.report("reading the model")
        yield
