"""What the subcommands share: exit statuses, arguments, and loading the models."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from enum import IntEnum

from pdgfast.display import printable
from pdgfast.io import split_suffix
from pdgfast.model import union
from pdgfast.model.names import first_repeat, free_name
from pdgfast.pdg import PDG, load


class Exit(IntEnum):
    OK = 0
    INCONSISTENT = 1
    BAD_INPUT = 2
    FELL_SHORT = 3
    INTERRUPTED = 130  # as a shell reports SIGINT
    BROKEN_PIPE = 141  # and SIGPIPE


def warn(message: str) -> None:
    """Print one line on standard error."""
    print(f"pdgfast: {printable(message)}", file=sys.stderr)


def add_models(parser: argparse.ArgumentParser) -> None:
    """`MODEL... [--gamma G]`, as `args.models` and `args.gamma`."""
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL",
        help="a JSON, BIF, XMLBIF, NET, XDSL or UAI file, or .gz of one; several mean their union",
    )
    parser.add_argument(
        "--gamma",
        type=float,
        metavar="G",
        help="the weight of the structure; 0 is the limit (default: the model's own)",
    )


def add_threads(parser: argparse.ArgumentParser) -> None:
    """`--threads N`, as `args.threads`."""
    parser.add_argument(
        "--threads", type=int, metavar="N", help="threads to use (default: all that are allowed)"
    )


def load_models(paths: Sequence[str]) -> PDG:
    """One file's model, or the union of several with each edge prefixed by its file's name."""
    if len(paths) == 1:
        return load(paths[0])
    models: dict[str, PDG] = {}
    for prefix, path in zip(_prefixes(paths), paths, strict=True):
        models[free_name(prefix, models)[0]] = load(path)
    return union(models)


def _prefixes(paths: Sequence[str]) -> Sequence[str]:
    """The shortest of bare names, names with suffixes and whole paths that tells files apart."""
    stems = [split_suffix(path)[0] for path in paths]
    for names in (stems, [os.path.basename(path) for path in paths], paths):
        if first_repeat(names) is None:
            return names
    return stems
