"""Print requirements from pyproject.toml, one a line.

The arguments are extras and dependency groups, or `oldest` for the declared lower bounds.
"""

import re
import sys
import tomllib
from pathlib import Path

config = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
groups = {
    **config["project"]["optional-dependencies"],
    **config["dependency-groups"],
    "oldest": [bound.replace(">=", "==") for bound in config["project"]["dependencies"]],
}


def expanded(names):
    for name in names:
        for requirement in groups[name]:
            own = re.fullmatch(r"pdgfast\[(.*)\]", requirement)
            yield from expanded(own[1].split(",")) if own else [requirement]


print(*expanded(sys.argv[1:]), sep="\n")
