"""Stands in for `gcloud compute tpus`. Two workers are folders, and their commands really run."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

cloud = Path(os.environ["FAKE_CLOUD"])
node, queue = cloud / "node", cloud / "queue"
workers = [cloud / "worker0", cloud / "worker1"]
resource, verb, name, *flags = sys.argv[3:]
with (cloud / "calls").open("a") as calls:
    calls.write(json.dumps(sys.argv[3:]) + "\n")


def bring_up():
    node.write_text("READY")
    for home in workers:
        home.mkdir()


if (cloud / "outage").exists() and verb == "describe":
    (cloud / "outage").unlink()
    sys.exit("ERROR: UNAVAILABLE")
if (cloud / "shortage").exists() and verb == "create":
    (cloud / "shortage").unlink()
    sys.exit("ERROR: There is no more capacity in the zone")
if verb == "create":
    assert not node.exists() and not queue.exists(), "ALREADY_EXISTS"
    bring_up() if resource == "tpu-vm" else queue.write_text("WAITING_FOR_RESOURCES")
elif any("ipAddress" in flag for flag in flags):
    print("127.0.0.1")
elif verb == "describe":
    record = node if resource == "tpu-vm" else queue
    if not record.exists():
        sys.exit(f"ERROR: NOT_FOUND: {name}")
    print(state := record.read_text())
    if state == "WAITING_FOR_RESOURCES":
        queue.write_text("ACTIVE")
        bring_up()
    if state == "DELETING" and (cloud / "deleted").exists():
        record.unlink()
        for home in workers:
            shutil.rmtree(home, ignore_errors=True)
elif verb == "delete":
    assert not node.exists() or node.read_text() != "DELETING"
    assert (resource == "queued-resources") == queue.exists()
    node.unlink(missing_ok=True)
    queue.unlink(missing_ok=True)
    for home in workers:
        shutil.rmtree(home, ignore_errors=True)
else:
    assert "--worker=all" in flags
    if not node.exists() or node.read_text() != "READY":
        sys.exit("ERROR: the TPU cannot be reached")
    for home in workers:
        if verb == "scp":
            shutil.copy(name, home)
        else:
            script = next(f for f in flags if f.startswith("--command=")).partition("=")[2]
            environment = os.environ | {"HOME": str(home)}
            subprocess.run(["bash", "-c", script], cwd=home, env=environment, check=True)
