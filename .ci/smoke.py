"""Check an installed pdgfast: its type information, its threads, and `pdgfast solve`."""

import json
import math
import os
import subprocess
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

import pdgfast as pf
from pdgfast._core.threads import OPENMP

package = Path(pf.__file__).parent
assert package.is_relative_to(sysconfig.get_path("platlib")), package
assert (package / "py.typed").exists()
assert (package / "_core" / "threads.pyi").exists()
assert (os.environ.get("PDGFAST_OPENMP") != "0") == OPENMP

model = pf.PDG({"coin": ["heads", "tails"]})
model.add_edge("coin", [0.9, 0.1])
model.add_edge("coin", [0.1, 0.9])
expected = -2 * math.log(0.6)  # −2 log Σ √(p·q)
assert math.isclose(model.inc([0.5, 0.5]), expected)
with TemporaryDirectory() as folder:
    path = Path(folder, "coin.json")
    model.save(path)
    command = [Path(sysconfig.get_path("scripts"), "pdgfast"), "solve", path, "--json"]
    answer = json.loads(subprocess.check_output(command))
assert answer["status"] == "optimal", answer
assert math.isclose(answer["inconsistency"], expected, abs_tol=2e-6), answer
