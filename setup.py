"""Build each csrc/NAME.pyx as pdgfast._core.NAME.

PDGFAST_OPENMP=1 insists on OpenMP and PDGFAST_OPENMP=0 leaves it out; by default it is used if the
compiler has it. PDGFAST_SANITIZE=1 builds with AddressSanitizer and UBSan.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError, PlatformError

SOURCES = Path("csrc")
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}
OPTIMISE = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math"]
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
DEBUG = ["-O1", "-g1", "-fno-omit-frame-pointer", "-fno-wrapv", "-DPDG_NO_CLONES"]
LIBOMP_HOMES = ["/opt/homebrew/opt/libomp", "/usr/local/opt/libomp"]  # Homebrew on Arm and Intel
MAX_JOBS = 8  # each compiler takes several hundred MB
OPENMP_PROGRAM = """
#include <omp.h>
#ifndef _OPENMP
#error the flag was ignored
#endif
int main(void) { return omp_get_max_threads() < 1; }
"""


def openmp_candidates(msvc):
    """Pairs of compiler and linker flags that may turn OpenMP on."""
    if msvc:
        yield ["/openmp"], []
        return
    yield ["-fopenmp"], ["-fopenmp"]
    if sys.platform == "darwin":  # Apple's Clang knows the pragmas, but ships no runtime
        pragmas = ["-Xpreprocessor", "-fopenmp"]
        yield pragmas, ["-lomp"]
        for home in LIBOMP_HOMES:
            yield [*pragmas, f"-I{home}/include"], [f"-L{home}/lib", "-lomp"]


def links(compiler, compile_flags, link_flags):
    """Whether a small OpenMP program builds with these flags."""
    with TemporaryDirectory() as folder:
        source = Path(folder, "probe.c")
        source.write_text(OPENMP_PROGRAM)
        try:
            objects = compiler.compile([str(source)], folder, extra_postargs=compile_flags)
            # The compiler object applies LDFLAGS to shared libraries only.
            link_flags = link_flags + os.environ.get("LDFLAGS", "").split()
            compiler.link_executable(objects, "probe", folder, extra_postargs=link_flags)
        except (CompileError, LinkError):
            return False
    return True


def openmp_flags(compiler):
    wanted = os.environ.get("PDGFAST_OPENMP")
    if wanted != "0":
        for flags in openmp_candidates(compiler.compiler_type == "msvc"):
            if links(compiler, *flags):
                return flags
        if wanted == "1":
            raise PlatformError("PDGFAST_OPENMP=1, but the compiler cannot build with OpenMP")
        print("warning: no OpenMP found; pdgfast will run on one thread", file=sys.stderr)
    return [], []


class BuildKernels(build_ext):
    """Translates and compiles in parallel, with the flags that suit the compiler."""

    def build_extensions(self):
        compile_flags, link_flags = openmp_flags(self.compiler)
        if self.compiler.compiler_type == "msvc":
            compile_flags = ["/O2", "/std:c11", "/utf-8", *compile_flags]
        elif os.environ.get("PDGFAST_SANITIZE") == "1":
            compile_flags = DEBUG + SANITIZE + compile_flags
            link_flags = SANITIZE + link_flags
        else:
            compile_flags = OPTIMISE + compile_flags
        self.parallel = self.parallel or min(os.cpu_count() or 1, MAX_JOBS)
        forks = sys.platform == "linux" and sys.version_info < (3, 14)  # else workers rerun setup
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            include_path=[str(SOURCES)],
            compiler_directives=DIRECTIVES,
            nthreads=self.parallel if forks else 0,
        )
        for extension, result in zip(self.extensions, translated, strict=True):
            extension.sources = result.sources
            extension.extra_compile_args = compile_flags
            extension.extra_link_args = link_flags
        self.extensions.sort(key=lambda e: -os.path.getsize(e.sources[0]))  # the longest job first
        super().build_extensions()


setup(
    cmdclass={"build_ext": BuildKernels},
    ext_modules=[
        Extension(
            f"pdgfast._core.{source.stem}",
            [source.as_posix()],
            include_dirs=[str(SOURCES), numpy.get_include()],
            depends=[header.as_posix() for header in SOURCES.glob("*.h")],
            define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        )
        for source in sorted(SOURCES.glob("*.pyx"))
    ],
)
