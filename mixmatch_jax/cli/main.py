"""Picks the command, and turns a user's mistake into a short message."""

import argparse
import gc
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from absl import app, logging
from absl.flags import argparse_flags

import mixmatch_jax
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.failures import failures_explained

# At Python's default, collecting takes a quarter of the time spent on importing and tracing.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000

COMMANDS = {
    "inspect": "Show what is read from a source of data, and what is passed over.",
    "train": "Start, resume or extend a run.",
    "eval": "Score a run's latest checkpoint on test data.",
    "predict": "Class new images or rows, or list those most worth labelling.",
    "export": "Write a run's model as a program that needs only JAX.",
    "report": "Compare runs with each other and with the papers.",
    "table": "Find out whether mixup helps on a table.",
}


class Parser(argparse_flags.ArgumentParser):
    """Reports a mistake without the usage text, which for `train` fills a screen."""

    def __init__(self, prog: str, description: str | None, **options: object) -> None:
        super().__init__(prog=prog, description=description, inherited_absl_flags=None, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")


def run() -> NoReturn:
    """The program's entry point."""
    run_program(_dispatch)


def run_program(main: Callable[[Sequence[str]], None]) -> NoReturn:
    """Runs `main(arguments)` under absl. The experiment scripts start this way too."""

    def guarded(_: Sequence[str]) -> int:
        logging.set_verbosity(logging.WARNING)
        logging.get_absl_logger().setLevel("ERROR")  # Orbax narrates every save there.
        try:
            with failures_explained():
                main(sys.argv[1:])
        except (UserError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt as interrupt:
            print(str(interrupt) or "Interrupted.", file=sys.stderr)
            return getattr(interrupt, "exit_status", 130)
        return 0

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    app.run(guarded, argv=sys.argv[:1])


def _dispatch(arguments: Sequence[str]) -> None:
    parser = Parser(
        "mixmatch",
        "Learn from few labels with MixMatch and mixup.",
        usage="mixmatch COMMAND [--help] ...",
        epilog="commands:\n" + "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=mixmatch_jax.__version__)
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    name = parser.parse_args(arguments[:1] or ["--help"]).command
    # Imported late, so that the help above does not wait for JAX.
    command = importlib.import_module(f"mixmatch_jax.cli.{name}")
    command.main(Parser(f"mixmatch {name}", COMMANDS[name]), arguments[1:])
