"""Under a real Slurm of two nodes, in a network namespace that the test makes. Needs root."""

import os
import pty
import subprocess

import pytest
from doctor.nodes import DOCTOR, said
from launch.jobs import NO_LEAK_CHECK, Jobs, joined, lines, program, tool, wait_until

CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
LaunchParameters=use_interactive_step
MailProg=/bin/true
StateSaveLocation={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
TmpFS={folder}/%n
NodeName=n[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[7001-7002] CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""
# Makes each of Slurm's nodes one of ours.
ON_NODE = ["sh", "-c", 'COLLFORGE_HOST_ID=$SLURMD_NODENAME exec "$@"', "-"]


class Cluster(Jobs):
    inside = ()

    def start(self, *command, **variables):
        return super().start(*self.inside, *command, **variables)


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    controller, daemon = tool("slurmctld"), tool("slurmd")
    if subprocess.run([tool("unshare"), "--net", "--uts", "true"], check=False).returncode:
        pytest.skip("cannot make a network namespace")
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder))
    with Cluster(folder) as cluster:
        cluster.variables |= NO_LEAK_CHECK | {"SLURM_CONF": folder / "slurm.conf"}
        # Slurm's getaddrinfo wants an address besides 127.0.0.1.
        script = f"{tool('ip')} link set lo up && {tool('ip')} addr add 127.0.0.2/8 dev lo"
        script += " && hostname localhost && echo ready && exec sleep 600"
        holder = cluster.start("unshare", "--net", "--uts", "sh", "-c", script)
        assert holder.stdout.readline() == "ready\n"
        cluster.inside = ("nsenter", "--net", "--uts", "--target", holder.pid)
        cluster.start(controller, "-D", "-i")
        for node in "n1", "n2":
            (folder / node).mkdir()
            cluster.start(daemon, "-D", "-N", node)
        wait_until(lambda: cluster.run("sinfo", "-h", "-o", "%D %t") == ["2 idle"])
        yield cluster
        cluster.run("scancel", "--user=root")
        wait_until(lambda: cluster.run("squeue", "-h") == [])


def batch(slurm, script, *options, outside=()):
    output = slurm.home / "batch.out"
    slurm.run(
        *outside, "sbatch", "--wait", "-o", output, "-e", "batch.err", *options, "--wrap", script
    )
    return sorted(output.read_text().splitlines())


@pytest.mark.parametrize("mpi", ["none", "pmi2", "pmix"])
def test_srun(slurm, mpi):
    job = ["srun", f"--mpi={mpi}", "-N2", "-n3", *ON_NODE, program(), "join", "join"]
    started = {tag: slurm.start(*job, CF_TEST_TAG=tag) for tag in (100, 7000)}
    for tag, process in started.items():
        assert lines(process) == joined(3, nodes=2, tag=tag, times=2)
    assert not list(slurm.home.glob(".collforge/join/*"))


@pytest.mark.parametrize("nodes", [1, 2])
def test_srun_with_a_secret(slurm, nodes):
    job = ["srun", f"-N{nodes}", "-n3", *ON_NODE, program(), "join", "join"]
    variables = {"COLLFORGE_SECRET": os.urandom(16).hex(), "MASTER_ADDR": "localhost"}
    output = slurm.run(*job, HOME="/proc", TMPDIR="/proc", **variables)
    assert output == joined(3, nodes=nodes, times=2)


@pytest.mark.parametrize(("mpi", "library"), [("pmi2", "mpich"), ("pmix", "ompi")])
def test_srun_before_and_during_mpi(slurm, mpi, library):
    steps = ["join", "init", "join", "count", "finalize"]
    output = slurm.run("srun", f"--mpi={mpi}", "-n2", program(library), *steps)
    assert output == joined(2, times=2) + ["mpi: 2 ranks"] * 2


@pytest.mark.parametrize("mpi", ["none", "pmi2", "pmix"])
def test_the_doctor_prints_one_line_for_each_node(slurm, mpi):
    output = "\n".join(slurm.run("srun", f"--mpi={mpi}", "-N2", "-n3", *ON_NODE, DOCTOR))
    assert [line.split(":")[0] for line in said(output, "ok")] == ["n1", "n2"]
    assert "host memory of all ranks: right, by tcp" in said(output, "collective")


def test_a_batch_script_is_one_rank_and_its_steps_are_jobs(slurm):
    run = f"{program()} join"
    script = f"{run}; srun -n2 {run} & srun -n2 {run}; wait; srun -n3 {run}"
    assert batch(slurm, script, "-N1", "-n4") == sorted(joined(1) + joined(2, times=2) + joined(3))


@pytest.mark.parametrize("mpi", ["none", "pmi2", "pmix"])
def test_a_batch_script_submitted_from_a_step_is_one_rank(slurm, mpi):
    outside = ["srun", f"--mpi={mpi}", "-n2", "sh", "-c", '[ $SLURM_PROCID = 1 ] || "$@"', "-"]
    assert batch(slurm, f"{program()} join", "-n2", outside=outside) == joined(1)


@pytest.mark.parametrize("launcher", ["mpirun.openmpi", "mpiexec.hydra"])
@pytest.mark.parametrize("mpi", ["none", "pmi2", "pmix"])
def test_mpirun_in_an_allocation(slurm, launcher, mpi):
    """Both start their daemons with srun, whose variables the ranks inherit."""
    job = ["salloc", "-N2", "-n4", tool(launcher), "-n", 4, *ON_NODE, program(), "join"]
    assert slurm.run(*job, SLURM_MPI_TYPE=mpi) == joined(4, nodes=2)


@pytest.mark.parametrize(
    "shell", ["salloc -n2", "srun -n2 --pty bash", "srun -n2 --mpi=pmi2 --pty bash"]
)
def test_a_command_at_a_prompt_is_one_rank_and_srun_there_is_a_job(slurm, shell):
    output = slurm.home / "typed.out"
    run = f"{program()} join"
    keyboard, terminal = pty.openpty()
    process = slurm.start(
        "setsid", "-cw", "sh", "-c", f"{shell} >&0", stdin=terminal, SHELL="/bin/bash"
    )
    typed = f"{run} >{output}; srun --overlap --mpi=none -n2 sh -c '{run}; :' >>{output}; exit\n"
    os.write(keyboard, typed.encode())
    lines(process)
    os.close(keyboard)
    os.close(terminal)
    assert sorted(output.read_text().splitlines()) == sorted(joined(1) + joined(2))
