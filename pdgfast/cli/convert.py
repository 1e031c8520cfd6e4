"""`pdgfast convert`."""

from __future__ import annotations

import argparse

from pdgfast.cli.common import Exit
from pdgfast.io import FORMATS
from pdgfast.pdg import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="the model to read")
    parser.add_argument("target", metavar="OUT", help="the file to write; .gz compresses it")
    for option, dest, file in (("--from", "reader", "IN"), ("--to", "writer", "OUT")):
        parser.add_argument(
            option,
            dest=dest,
            choices=FORMATS,
            metavar="FORMAT",
            help=f"the format of {file}, if not its suffix: {', '.join(FORMATS)}",
        )


def run(args: argparse.Namespace) -> int:
    load(args.source, args.reader).save(args.target, args.writer)
    return Exit.OK
