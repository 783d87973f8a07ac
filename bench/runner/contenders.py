"""Who is measured, and the settings that give each its best. All traffic stays on loopback."""

import enum
import itertools
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from .workloads import SAME_HOST, TCP, Row, split_point


class Role(enum.Enum):
    COFAB = enum.auto()
    PEER = enum.auto()
    BARE = enum.auto()  # A libfabric loop: a reference for cofab's overhead, never the best peer.
    PLAIN = enum.auto()  # cofab itself, running a row's baseline in place of the row.


@dataclass(frozen=True)
class Mpi:
    """One installation of MPI."""

    name: str
    wrapper: str
    launcher: str

    def installed(self) -> bool:
        return all(shutil.which(program) for program in (self.wrapper, self.launcher))


@dataclass(frozen=True)
class Settings:
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)

    def __add__(self, other: "Settings") -> "Settings":
        return Settings(self.args + other.args, {**self.env, **other.env})


@dataclass(frozen=True)
class Contender:
    """A program, with its launcher and settings for one transport."""

    name: str
    role: Role
    transport: str
    program: Path
    launch: Settings  # The launcher, up to `-n`.
    roomy: Settings = Settings()  # Added when each rank has a core.
    crowded: Settings = Settings()  # Added when ranks share cores.
    league: str = ""  # A peer runs the rows that name its league as their rivals,
    sits_out: Callable[[Row], bool] = lambda _: False  # except for these.
    mpi: Mpi | None = None
    libfabric: str = ""  # Pairs cofab with the bare loop, and its plain self, on the same version.
    headline: bool = True

    def runs(self, row: Row) -> bool:
        if row.transport != self.transport:
            return False
        if self.role is Role.PEER:
            return row.rivals == self.league and not self.sits_out(row)
        if self.role is Role.PLAIN:
            return bool(row.baseline)
        return self.role is Role.COFAB or row.bare_ratio > 0

    def workload(self, row: Row) -> str:
        return row.baseline if self.role is Role.PLAIN else row.name

    def installed(self) -> bool:
        return self.mpi.installed() if self.mpi else self.program.exists()

    @property
    def product(self) -> str:
        """The name that a peer's variants, which differ only in settings, have in common."""
        return self.name.partition("/")[0]

    @property
    def polls(self) -> bool:
        """Whether its provider is `net`, which has no usable wait descriptor."""
        return self.libfabric.startswith("1.17")


def mca(**parameters: str) -> Settings:
    return Settings(tuple(word for item in parameters.items() for word in ("--mca", *item)))


def env(**variables: str) -> Settings:
    return Settings(env=variables)


def args(*words: str) -> Settings:
    return Settings(words)


UCX = {
    SAME_HOST: env(UCX_TLS="sm,self", UCX_NET_DEVICES="lo"),
    TCP: env(UCX_TLS="tcp,self", UCX_NET_DEVICES="lo"),
}


def one_sided(row: Row) -> bool:
    return row.family == "windows"


def flushes_early(row: Row) -> bool:
    """With libfabric's RMA, MPICH's flush after a small put returns before the target has it."""
    series, size = split_point(row.name)
    return row.name == "put_8" or (series in ("put", "put_notify") and size <= 4096)


def mpi_peer(name: str, mpi: Mpi, transport: str, programs: Path, tuning: Settings) -> Contender:
    program = programs / f"cofab-bench-{mpi.name}"
    launch = args(mpi.launcher) + tuning
    return Contender(name, Role.PEER, transport, program, launch, league="mpi", mpi=mpi)


def with_variants(peer: Contender, *choices: Mapping[str, Settings]) -> Iterator[Contender]:
    """The peer, then for rows with threads a variant of it for each combination of choices."""
    yield peer
    for chosen in itertools.product(*(choice.items() for choice in choices)):
        label = "+".join(name for name, _ in chosen if name)
        settings = sum((each for _, each in chosen), Settings())
        yield replace(peer, name=f"{peer.name}/{label}", league="mpi-threads", roomy=settings)


def open_mpi_peers(transport: str, programs: Path, deps: Path) -> Iterator[Contender]:
    binding = {"bound": args("--bind-to", "core"), "unbound": args("--bind-to", "none")}
    waiting = {"": mca(mpi_yield_when_idle="0"), "yield": mca(mpi_yield_when_idle="1")}

    def peer(name: str, mpi: Mpi, tuning: Settings) -> Iterator[Contender]:
        common = args("--allow-run-as-root") + mca(btl_tcp_if_include="lo")
        plain = replace(
            mpi_peer(name, mpi, transport, programs, common + tuning),
            roomy=binding["bound"],
            crowded=args("--oversubscribe") + binding["unbound"] + waiting["yield"],
        )
        return with_variants(plain, binding, waiting)

    def ob1(shared_memory: str) -> Settings:
        return mca(pml="ob1", btl="self,tcp" if transport == TCP else f"self,{shared_memory}")

    five = Mpi("openmpi5", f"{deps}/openmpi5/bin/mpicc", f"{deps}/openmpi5/bin/mpirun")
    four = Mpi("openmpi4", "mpicc.openmpi", "mpirun.openmpi")
    # The launcher of version 5 refuses to start with `lo` as its out-of-band interface. On one
    # host it makes no such connection, and ranks reach it through PMIx on 127.0.0.1.
    ucx = mca(pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any", btl="self") + UCX[transport]

    def windows(over_tcp: Settings) -> Settings:
        # On one host, `sm` is at least level with `rdma`, `ucx` and `pt2pt` on every row.
        return over_tcp if transport == TCP else mca(osc="sm")

    ucx_windows = mca(osc="ucx", osc_ucx_tls="any", osc_ucx_devices="any")
    yield from peer("openmpi5-ucx", five, ucx + windows(ucx_windows))
    for variant in peer("openmpi5-ob1", five, ob1("sm") + windows(Settings())):
        # Its windows use shared memory, whatever it is told.
        yield replace(variant, sits_out=one_sided) if transport == TCP else variant
    tuning = ob1("vader") + mca(oob_tcp_if_include="lo") + windows(mca(osc="pt2pt"))
    yield from peer("openmpi4-ob1", four, tuning)


def mpich_peers(transport: str, programs: Path, deps: Path) -> Iterator[Contender]:
    binding = {"bound": args("-bind-to", "core"), "unbound": args("-bind-to", "none")}
    # More virtual interfaces do not help threads here: 5 gets no faster or hangs, and 4.0 aborts.

    def peer(name: str, mpi: Mpi, tuning: Settings) -> Iterator[Contender]:
        # No setting helps crowded ranks: this MPICH 5 yields on every poll, and 4.0 on none.
        common = args("-launcher", "fork", "-iface", "lo")
        if transport == TCP:
            common += env(MPIR_CVAR_NOLOCAL="1")
        plain = mpi_peer(name, mpi, transport, programs, common + tuning)
        return with_variants(replace(plain, roomy=binding["bound"]), binding)

    five = Mpi("mpich5", f"{deps}/mpich5/bin/mpicc", f"{deps}/mpich5/bin/mpiexec")
    four = Mpi("mpich4", "mpicc.mpich", "mpirun.mpich")
    ofi = env(MPIR_CVAR_CH4_NETMOD="ofi", FI_PROVIDER="tcp", FI_TCP_IFACE="lo")
    # On one host, NOLOCAL selects UCX's shared memory. The ofi peer covers MPICH's own.
    ucx = env(MPIR_CVAR_CH4_NETMOD="ucx", MPIR_CVAR_NOLOCAL="1")
    yield from peer("mpich5-ucx", five, ucx + UCX[transport])
    native, *threaded = peer("mpich5-ofi", five, ofi)
    if transport == TCP:
        yield replace(native, sits_out=flushes_early)
        yield replace(
            native,
            name=f"{native.name}/messages",
            launch=native.launch + env(MPIR_CVAR_CH4_OFI_ENABLE_RMA="0"),
            sits_out=lambda row: not one_sided(row),
        )
    else:
        yield native
    yield from threaded
    yield from peer("mpich4-ucx", four, UCX[transport])


def cofab_run(programs: Path) -> Settings:
    return args(str(programs / "cofab"), "run")


def schedulers(transport: str, programs: Path) -> Iterator[Contender]:
    """The rivals of the rows that have one rank and no messages."""
    for name in ("asio", "tbb") if transport == SAME_HOST else ():
        program = programs / f"cofab-bench-{name}"
        yield Contender(name, Role.PEER, transport, program, cofab_run(programs), league=name)


def peers(transport: str, programs: Path, deps: Path) -> list[Contender]:
    """Every peer, installed or not."""
    return [
        *open_mpi_peers(transport, programs, deps),
        *mpich_peers(transport, programs, deps),
        *schedulers(transport, programs),
    ]


def second_libfabric(deps: Path) -> Path:
    return deps / "libfabric2" / "lib"


def own_sides(transport: str, programs: Path, deps: Path) -> list[Contender]:
    """cofab and its plain self, and over TCP the bare loop, for each libfabric installed."""
    launch = cofab_run(programs)
    cofab = Contender("cofab", Role.COFAB, transport, programs / "cofab-bench", launch)
    if transport == SAME_HOST:
        return [cofab, replace(cofab, name="plain", role=Role.PLAIN)]

    def sides_on(version: str, suffix: str, library: Settings) -> list[Contender]:
        over_tcp = launch + env(COFAB_SHARED_MEMORY="0", COFAB_INTERFACE="lo") + library
        side = replace(
            cofab, name=f"cofab{suffix}", launch=over_tcp, libfabric=version, headline=not suffix
        )
        bare = programs / "cofab-bench-fabric"
        return [
            side,
            replace(side, name=f"plain{suffix}", role=Role.PLAIN),
            replace(side, name=f"bare{suffix}", role=Role.BARE, program=bare),
        ]

    system = subprocess.check_output(["pkg-config", "--modversion", "libfabric"], text=True)
    sides = sides_on(system.strip(), "", Settings())
    if second_libfabric(deps).is_dir():
        sides += sides_on("2.6", "-libfabric2", env(LD_LIBRARY_PATH=str(second_libfabric(deps))))
    return sides
