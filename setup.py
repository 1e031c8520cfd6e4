"""Build each csrc/NAME.pyx as pdgfast._core.NAME."""

from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCES = Path("csrc")
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fopenmp"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}

extensions = [
    Extension(
        f"pdgfast._core.{source.stem}",
        [source.as_posix()],
        include_dirs=[str(SOURCES), numpy.get_include()],
        depends=[header.as_posix() for header in SOURCES.glob("*.h")],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=FLAGS,
        extra_link_args=["-fopenmp"],
    )
    for source in sorted(SOURCES.glob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=[str(SOURCES)],
        compiler_directives=DIRECTIVES,
    )
)
