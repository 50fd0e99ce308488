"""`cluster/slurm.sbatch` under a real Slurm: munge, a controller, and three nodes in separate network namespaces.

The job calibrates a generated grid with one actor a clique. Its answer is compared with that of a run in one process,
and a second job checks that a failing command's exit status reaches Slurm. Needs root and Slurm (Debian's slurm-wlm).
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

import rayjt
from benchmarks import namespaces
from benchmarks.record import Figure

WHAT = "A batch job on three Slurm nodes"
MODEL = "example:grid-3"
SCRIPT = Path(__file__).parents[1] / "cluster" / "slurm.sbatch"


def run() -> Iterator[Figure]:
    yield from namespaces.in_private_network(__name__, WHAT, ("munged", "slurmctld", "slurmd", "sbatch"))


def start_slurm(folder: Path) -> None:
    launchers = [[], *namespaces.make_machines(2)]
    addresses = [namespaces.HEAD, namespaces.address(0), namespaces.address(1)]
    settings = f"""
        ClusterName=bench
        SlurmctldHost={socket.gethostname()}({namespaces.HEAD})
        AuthInfo=socket={folder}/munge.socket
        StateSaveLocation={folder}
        SlurmdSpoolDir={folder}/spool-%n
        SlurmdPidFile={folder}/%n.pid
        SlurmctldPidFile={folder}/controller.pid
        SlurmdLogFile={folder}/%n.log
        SlurmctldLogFile={folder}/controller.log
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        MpiDefault=none
        MailProg=/bin/true
        SlurmdParameters=config_overrides
        PartitionName=all Nodes=ALL Default=YES
    """
    nodes = [f"NodeName=n{n} NodeHostname=n{n} NodeAddr={address} CPUs=1" for n, address in enumerate(addresses)]
    (folder / "slurm.conf").write_text("\n".join([*nodes, *map(str.strip, settings.splitlines())]))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "log", "pid", "seed")]
    subprocess.run(["munged", "--force", f"--socket={folder}/munge.socket", *files], check=True, capture_output=True)
    subprocess.run(["slurmctld"], check=True)
    for number, launcher in enumerate(launchers):
        subprocess.run([*launcher, "slurmd", "-N", f"n{number}"], check=True)


def batch_job(folder: Path, nodes: int, *command: str) -> int:
    """Run the script, and give the exit status that Slurm recorded."""
    submit = ["sbatch", "--parsable", f"--nodes={nodes}", f"--output={folder}/job.log", str(SCRIPT), *command]
    job = subprocess.check_output(submit, env={**os.environ, "PYTHON": sys.executable}, cwd=folder, text=True).strip()
    while subprocess.check_output(["squeue", "--noheader"]):
        time.sleep(0.5)
    sys.stderr.write((folder / "job.log").read_text())
    record = subprocess.check_output(["scontrol", "show", "job", job], text=True)
    return int(record.partition(" ExitCode=")[2].partition(":")[0])


def measure(folder: Path) -> Figure:
    start_slurm(folder)
    started = time.perf_counter()
    status = batch_job(folder, 3, "calibrate", MODEL, "--placement=clique", "-o", "out.json", "--trace", "trace.json")
    seconds = time.perf_counter() - started
    answer = json.loads((folder / "out.json").read_text())
    expected = rayjt.Calibrator(rayjt.load(MODEL), ray="off").calibrate()
    error = max(abs(p - expected[v][s]) for v, states in answer["marginals"].items() for s, p in states.items())
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    nodes = len({event["pid"] for event in events if event["ph"] == "X"})
    refusal = batch_job(folder, 1, "calibrate", "missing.bif")
    left = sum("ray" in process.name() or "gcs" in process.name() for process in psutil.process_iter())
    return Figure(
        WHAT,
        f"largest error {error:.1e}",
        "the right answer",
        status == 0 and error < 1e-9 and nodes == 3 and refusal == 2 and not left,
        f"{seconds:.0f} s with queueing; work on {nodes} nodes; bad input gave status {refusal}; {left} processes left",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        namespaces.print_figure(measure(Path(scratch)))
