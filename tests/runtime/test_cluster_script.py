import os
import subprocess
import sys
from pathlib import Path

from tests.clusters import free_port

SCRIPT = Path(__file__).parents[2] / "cluster" / "local.sh"
USE = """
eval "$("$0" start 2)" || exit
trap 'eval "$("$0" stop)"' EXIT
"$0" start 2>&1
"$PYTHON" -c '
from rayjt.runtime.submission.server import JobServer
from rayjt.runtime.ray import connection, session
import os
JobServer(os.environ["RAY_API_SERVER_ADDRESS"]).check()
connection.connect(session.running_ray())
print(len(connection.import_ray().nodes()), "nodes")
connection.disconnect()'
cat "$RAYJT_CLUSTER/node-pids"
"""


def test_the_script_starts_and_stops_a_cluster(tmp_path):
    settings = {"PYTHON": sys.executable, "RAYJT_CLUSTER": str(tmp_path / "a state"), "JOBS_PORT": str(free_port())}
    run = subprocess.run(["bash", "-c", USE, SCRIPT], env=os.environ | settings, capture_output=True, text=True)
    refusal, nodes, *pids = run.stdout.splitlines()
    assert "running already" in refusal and nodes == "2 nodes" and len(pids) == 2, run.stderr
    assert "rayjt" not in subprocess.run(["ps", "-ww", "-o", "args=", *pids], capture_output=True, text=True).stdout
    assert not list(tmp_path.iterdir())
