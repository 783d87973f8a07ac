"""Builds cofab's programs with CMake, and the MPI twin once for each MPI."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from .contenders import Mpi

BENCH = Path(__file__).resolve().parents[1]
REPOSITORY = BENCH.parent
RELEASE = REPOSITORY / "build" / "release"


def run_quietly(*command: str | Path) -> None:
    """Shows the output only on failure, since standard output is for the report."""
    done = subprocess.run(
        command, cwd=REPOSITORY, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode != 0:
        sys.exit(f"{done.stdout}bench/run: this failed: {shlex.join(map(str, command))}")


def build_cofab() -> None:
    run_quietly("cmake", "--preset", "release")
    run_quietly("cmake", "--build", "--preset", "release", "--target", "cofab_bench")


def configured_compiler(build_dir: Path) -> str:
    cache = (build_dir / "CMakeCache.txt").read_text()
    found = re.search(r"^CMAKE_CXX_COMPILER:\w+=(.+)$", cache, re.MULTILINE)
    return found[1] if found else "c++"


def build_twin(mpi: Mpi, program: Path, build_dir: Path) -> None:
    """Uses cofab's compiler, so that the code both sides share compiles alike."""
    source = BENCH / "mpi_side.cpp"
    inputs = [source, Path(__file__), *BENCH.glob("common/*"), *BENCH.glob("mpi_side/*")]
    if program.exists() and program.stat().st_mtime > max(p.stat().st_mtime for p in inputs):
        return
    _, *flags = shlex.split(subprocess.check_output([mpi.wrapper, "-show"], text=True))
    run_paths = [f"-Wl,-rpath,{flag[2:]}" for flag in flags if flag.startswith("-L")]
    options = ["-std=c++20", "-O3", "-DNDEBUG", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"]
    run_quietly(configured_compiler(build_dir), *options, source, "-o", program, *flags, *run_paths)
