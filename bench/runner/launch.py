"""Starts one job and turns its output into samples."""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .contenders import Contender, Role
from .workloads import Row

SAMPLING_MILLISECONDS = 30
SWEEP_MILLISECONDS = 4
TIME_LIMIT_SECONDS = 10  # Per workload. An MPI that spins can take minutes when ranks share cores.

# Settings that a shell or a conda environment may hold would retune a peer behind our back.
FOREIGN_SETTINGS = ("FI_", "OMPI_", "PRTE_", "PMIX_", "UCX_", "MPIR_", "MPICH_", "HYDRA_")


@dataclass(frozen=True)
class Sample:
    figure: float
    hop_before: float = 0
    hop_after: float = 0


class LaunchError(Exception):
    """The job crashed, or delivered wrong data."""


class TooSlowError(LaunchError):
    """The job passed its time limit."""


@contextlib.contextmanager
def confined(cores: int) -> Iterator[int]:
    """Confines new processes to some cores (all for zero), and says how many those are."""
    allowed = os.sched_getaffinity(0)
    chosen = sorted(allowed)[: cores or None]
    os.sched_setaffinity(0, chosen)
    try:
        yield len(chosen)
    finally:
        os.sched_setaffinity(0, allowed)


def stop(job: subprocess.Popen[str]) -> None:
    """Asks first, because only the launcher knows ranks that left its process group."""
    job.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        job.wait(5)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(job.pid, signal.SIGKILL)


def execute(command: list[str], env: dict[str, str], cwd: str, limit: float) -> tuple[str, float]:
    """Returns the standard output, and the seconds from start to exit."""
    start = time.perf_counter()
    with subprocess.Popen(
        command,
        env=env,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as job:
        try:
            output, errors = job.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            raise TooSlowError(f"did not finish in {limit} s") from None
        finally:
            if job.returncode is None:
                stop(job)
    seconds = time.perf_counter() - start
    if job.returncode != 0:
        said = (errors or output).strip()[-2000:]
        raise LaunchError(f"`{shlex.join(command)}` gave status {job.returncode}: {said}")
    return output, seconds


def launch(contender: Contender, rows: Sequence[Row]) -> dict[Row, list[Sample]]:
    """Runs rows that need the same ranks, threads, workers and cores in one job."""
    first = rows[0]
    with tempfile.TemporaryDirectory(prefix="cofab-bench-") as scratch, confined(first.cores) as n:
        settings = contender.launch + (contender.crowded if first.ranks > n else contender.roomy)
        command = [*settings.args, "-n", str(first.ranks), str(contender.program)]
        if not first.whole_command:
            budget = SWEEP_MILLISECONDS if first.series else SAMPLING_MILLISECONDS
            command += [scratch, str(budget), *map(contender.workload, rows)]
        env = {k: v for k, v in os.environ.items() if not k.startswith(FOREIGN_SETTINGS)}
        env.update(settings.env)
        if contender.role is Role.COFAB and first.workers > 1:
            env["COFAB_WORKERS"] = str(first.workers)  # The launcher binds ranks by it.
        output, seconds = execute(command, env, scratch, TIME_LIMIT_SECONDS * len(rows))
    if first.whole_command:
        return {first: [Sample(seconds * 1000)]}
    return {row: parse_samples(output, contender.workload(row)) for row in rows}


def parse_samples(output: str, workload: str) -> list[Sample]:
    lines = (line.split() for line in output.splitlines())
    samples = [Sample(*map(float, line[2:])) for line in lines if line[:2] == ["sample", workload]]
    if not samples:
        raise LaunchError(f"printed no sample of {workload}")
    return samples
