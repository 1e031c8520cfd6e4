"""Build each NAME.pyx under csrc/ as pdgfast._core.NAME.

The exact engine is built once more, in pairs of doubles, as the package pdgfast._core.precise, and
some of it again for several models side by side, as pdgfast._core.several. Its modules name each
other by relative cimports. On x86-64 the modules with vector loops are also
compiled for each instruction set, into a folder of its name, which pdgfast._core picks on import.

PDGFAST_OPENMP=1 insists on OpenMP and PDGFAST_OPENMP=0 leaves it out; by default it is used if the
compiler has it. PDGFAST_SANITIZE=1 builds with AddressSanitizer and UBSan.
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError, PlatformError

SOURCES = Path("csrc")
STAGE = Path("build/cython")  # where the sources are laid out as the package that they become
CORE = "pdgfast._core"
ENGINE = {"passes", "terms", "objective", "load", "run", "limit"}
ENGINE |= {path.stem for path in SOURCES.glob("solver/exact/*.pyx")}
NUMBERS = {  # each other number type: the module that only it has, and those that it needs
    "precise": ("refine", ENGINE),
    "several": ("group", {"passes", "objective", "duals", "fronts", "interior", "momentum"}),
}
VECTORISED = ENGINE | {"group", "counts", "forward", "policy", "pool", "records", "restore"}
VECTORISED |= {"score", "ascent", "families", "population", "relaxation", "walk", "worlds"}
AVX2 = ["-mavx2", "-mfma", "-mbmi2"]
LEVELS = {  # the flags for GCC and Clang, and for MSVC
    "avx2": (AVX2, ["/arch:AVX2"]),
    "avx512": ([*AVX2, "-mavx512dq", "-mavx512vl", "-mavx512bw"], ["/arch:AVX512"]),
}
DIALECTS = {  # likewise, for each number type. A pair's exact sums must not be fused
    None: ([], ["/std:c11"]),
    "precise": (["-std=c++17", "-ffp-contract=off"], ["/std:c++17"]),
    "several": (["-std=c++17", "-ffp-contract=fast"], ["/std:c++17"]),
}
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}
OPTIMISE = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-Wno-unused-function"]
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
DEBUG = ["-O1", "-g1", "-fno-omit-frame-pointer", "-fno-wrapv"]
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


def stage():
    """Copy the sources into packages, as Cython finds a module's .pxd by its dotted name."""
    sources = {path.name: path for path in SOURCES.rglob("*.p[xy][dix]")}
    for folder in (STAGE / "pdgfast/_core" / number for number in ["", *NUMBERS]):
        folder.mkdir(parents=True, exist_ok=True)
        for package in folder, folder.parent:
            package.joinpath("__init__.py").write_text("")
        for stale in folder.glob("*.p[xy][dix]"):
            if stale.name not in sources:
                stale.unlink()
        for name, path in sources.items():  # a copy that is unchanged keeps its age
            if not (folder / name).exists() or (folder / name).read_bytes() != path.read_bytes():
                shutil.copyfile(path, folder / name)


class Kernel(Extension):
    """One module for one number type and instruction set; None is double, or the default set."""

    def __init__(self, source, number, level):
        name = f"{number}.{source.stem}" if number else source.stem
        super().__init__(
            ".".join(filter(None, [CORE, level, name])),
            [source.as_posix()],
            include_dirs=[str(SOURCES / "base"), numpy.get_include()],
            depends=[header.as_posix() for header in SOURCES.rglob("*.h")],
            define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        )
        if number:  # for the operators of its number type
            self.language = "c++"
            self.define_macros.append((f"PDG_{number.upper()}", None))
        self.number, self.level = number, level
        self.staged = STAGE.joinpath(*f"{CORE}.{name}".split("."))


class BuildKernels(build_ext):
    """Translates and compiles in parallel, with the flags that suit the compiler."""

    def build_extensions(self):
        compile_flags, link_flags = openmp_flags(self.compiler)
        msvc = self.compiler.compiler_type == "msvc"
        if msvc:
            flags = ["/O2", "/utf-8"]
        elif os.environ.get("PDGFAST_SANITIZE") == "1":
            flags, link_flags = DEBUG + SANITIZE, SANITIZE + link_flags
        else:
            flags = OPTIMISE
        self.parallel = self.parallel or min(os.cpu_count() or 1, MAX_JOBS)
        forks = sys.platform == "linux" and sys.version_info < (3, 14)  # else workers rerun setup
        stage()
        cythonize(
            [
                Extension(k.name, [f"{k.staged}.pyx"], language=k.language)
                for k in self.extensions
                if not k.level
            ],
            include_path=[str(STAGE), *{str(path.parent) for path in SOURCES.rglob("*.pxd")}],
            compiler_directives=DIRECTIVES,
            nthreads=self.parallel if forks else 0,
        )
        for kernel in self.extensions:
            source = kernel.staged.with_suffix(".cpp" if kernel.language else ".c")
            if kernel.level:  # a copy, so that its object file has a name of its own
                (source.parent / kernel.level).mkdir(exist_ok=True)
                source = shutil.copy2(source, source.parent / kernel.level)
            kernel.sources, kernel.extra_link_args = [str(source)], link_flags
            kernel.extra_compile_args = flags + compile_flags + DIALECTS[kernel.number][msvc]
            kernel.extra_compile_args += LEVELS[kernel.level][msvc] if kernel.level else []
        self.extensions.sort(key=lambda k: -os.path.getsize(k.sources[0]))  # the longest job first
        super().build_extensions()

    def copy_extensions_to_source(self):
        for kernel in self.extensions:
            Path(*kernel.name.split(".")[:-1]).mkdir(parents=True, exist_ok=True)
        super().copy_extensions_to_source()


def kernels():
    x86 = sysconfig.get_platform().endswith(("x86_64", "amd64"))
    for source in sorted(SOURCES.rglob("*.pyx")):
        levels = [None, *LEVELS] if x86 and source.stem in VECTORISED else [None]
        numbers = [name for name, (own, _) in NUMBERS.items() if source.stem == own] or [
            None,
            *(name for name, (_, needed) in NUMBERS.items() if source.stem in needed),
        ]
        yield from (Kernel(source, number, level) for number in numbers for level in levels)


setup(cmdclass={"build_ext": BuildKernels}, ext_modules=list(kernels()))
