"""mixmatch train."""

import argparse
import itertools
from collections.abc import Sequence

from mixmatch_jax.cli.flags import add_flags
from mixmatch_jax.config import Config
from mixmatch_jax.config.presets import PRESETS, configure, default_preset
from mixmatch_jax.distributed.cluster import Cluster
from mixmatch_jax.distributed.hosts import is_primary
from mixmatch_jax.distributed.runtime import set_up, unused_accelerator
from mixmatch_jax.errors import warn
from mixmatch_jax.methods import METHODS, method_name
from mixmatch_jax.settings import settings_of
from mixmatch_jax.training.train import train


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    config, workdir, cluster = parse(parser, arguments)
    set_up(config, cluster)
    result = train(config, workdir)
    if is_primary():
        print(f"After {result.steps:,} steps and {result.seconds:,.0f} s:", *result.describe(), sep="\n  ")
        if warning := unused_accelerator():  # Again, where a long run's last lines are read.
            warn(warning)


def parse(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> tuple[Config, str | None, Cluster]:
    """Returns the configuration, the workdir and the hosts that the arguments ask for."""
    # The method decides which flags exist, and the preset decides the defaults that the help shows.
    preview = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    preview.add_argument("--method", nargs="?")
    preview.add_argument("--data", nargs="?")
    early = preview.parse_known_args(arguments)[0]
    method = early.method
    defaults = configure(_preset_in(arguments) or default_preset(early.data), method=method)

    parser.usage = "mixmatch train [PRESET] [--method NAME] [--workdir DIR] [--SETTING VALUE ...]"
    parser.add_argument("preset", nargs="?", default=defaults.preset, metavar="PRESET", help=", ".join(PRESETS))
    parser.add_argument("--method", metavar="NAME", help=", ".join([*METHODS, "or FILE.py:CLASS"]))
    parser.add_argument("--workdir", metavar="DIR", help="The run's folder. (default: one in runs/, named for the run)")
    add_flags(parser, "settings of the run", defaults, skip=("preset",))
    add_flags(parser, f"settings of {method_name(defaults.method)}", defaults.method)
    add_flags(parser, "several hosts", Cluster())
    given = vars(parser.parse_args(arguments))
    cluster = Cluster(**{spec.name: given.pop(spec.name) for spec in settings_of(Cluster) if spec.name in given})
    given["method"] = type(defaults.method) if method else None  # A method's file is run only once.
    workdir = given.pop("workdir")
    return configure(**given), workdir, cluster


def _preset_in(arguments: Sequence[str]) -> str | None:
    """Returns the first word that is neither a flag nor a flag's value."""
    for before, word in itertools.pairwise(["", *arguments]):
        awaits_value = before.startswith("--") and "=" not in before and not before.startswith("--no")
        if not word.startswith("-") and not awaits_value:
            return word
    return None
