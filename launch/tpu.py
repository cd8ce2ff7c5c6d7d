"""Train on a Cloud TPU VM through gcloud. Needs only Python's standard library.

    python launch/tpu.py run NAME --zone=ZONE --type=v5litepod-8 --spot -- \\
        --config=cd --workdir=gs://BUCKET/run

run      checks the data, creates the TPU if need be, installs this checkout, starts training
         and watches it; after a preemption it starts again, and training resumes
create   creates or queues the TPU, and waits for it
install  puts a recent Python and this checkout on every worker
start    starts training in the background, with the arguments after --;
         if the first is `sweep`, the workers form a Ray cluster, with a run for each chip
status   shows the state of the TPU and of each worker
logs     shows the end of each worker's log
stop     makes training save and exit
delete   deletes the TPU and its queued resource
"""

from __future__ import annotations

import argparse
import io
import re
import secrets
import shlex
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from check_data import (
    CHECKOUT,
    LaunchError,
    check_config,
    check_data,
    checkout_files,
    installed_python,
)

RUNTIMES = {
    "v6e": "v2-alpha-tpuv6e",
    "v5p": "v2-alpha-tpuv5",
    "v5litepod": "v2-alpha-tpuv5-lite",
}
OLDER_RUNTIME = "tpu-ubuntu2204-base"
ABSENT, DELETING = "ABSENT", "DELETING"
LOST = {"PREEMPTED", "TERMINATED", "STOPPED", "SUSPENDED"}
INTERRUPTED = {"idle", "exited 143"}  # The worker rebooted, or training saved on SIGTERM.
MAX_FAILED_POLLS = 10
MAX_RECREATIONS = 120  # Tries, since capacity is often short just after a preemption.


class Tpu:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.name = options, options.name

    def gcloud(self, *arguments: str, capture: bool = False) -> str:
        command = ["gcloud", "compute", "tpus", *arguments, f"--zone={self.options.zone}"]
        command += [f"--project={self.options.project}"] if self.options.project else []
        if self.options.dry_run:
            print(shlex.join(command))
            return ""
        result = subprocess.run(command, capture_output=capture, text=True)
        if result.returncode:
            raise LaunchError(f"gcloud {' '.join(arguments[:2])} failed. {result.stderr or ''}")
        return result.stdout or ""

    def shell(self, script: str, capture: bool = False) -> str:
        command = f"--command={script}"
        return self.gcloud("tpu-vm", "ssh", self.name, "--worker=all", command, capture=capture)

    def worker(self, *arguments: str, capture: bool = False) -> str:
        return self.shell(shlex.join(["bash", "mscl_jax/launch/worker.sh", *arguments]), capture)

    def describe(self, resource: str, field: str) -> str:
        try:
            answer = self.gcloud(
                resource, "describe", self.name, f"--format=value({field})", capture=True
            )
        except LaunchError as error:
            if "NOT_FOUND" in str(error):
                return ABSENT
            raise
        return answer.strip() or (ABSENT if self.options.dry_run else "UNKNOWN")

    def node_state(self) -> str:
        return self.describe("tpu-vm", "state")

    def queue_state(self) -> str:
        return self.describe("queued-resources", "state.state")

    def is_lost(self) -> bool:
        return self.node_state() in {*LOST, DELETING, ABSENT}

    def pause(self) -> None:
        time.sleep(self.options.poll_seconds)

    def create(self) -> None:
        while DELETING in (states := (self.node_state(), self.queue_state())):
            print(f"Waiting until the old {self.name} is deleted.", flush=True)
            self.pause()
        node, queue = states
        if node in LOST or queue in {"SUSPENDING", "SUSPENDED", "FAILED"}:
            self.delete()  # A preempted TPU cannot be started again.
            node = queue = ABSENT
        if node == queue == ABSENT:
            self._request()
        while not self.options.dry_run and (node := self.node_state()) != "READY":
            queue = self.queue_state()
            is_gone = node in {*LOST, DELETING} or queue in {"SUSPENDED", "FAILED", DELETING}
            if is_gone or node == queue == ABSENT:
                raise LaunchError(f"{self.name} did not come up: TPU {node}, queue {queue}.")
            print(f"Waiting: TPU {node}, queue {queue}.", flush=True)
            self.pause()

    def _request(self) -> None:
        if not self.options.type:
            raise LaunchError("Creating a TPU needs --type, such as v5litepod-8 or v6e-16.")
        kind = self.options.type.replace("v5e", "v5litepod")
        runtime = self.options.runtime or RUNTIMES.get(kind.partition("-")[0], OLDER_RUNTIME)
        flags = [f"--accelerator-type={kind}", *(["--spot"] if self.options.spot else [])]
        if self.options.queued:
            flags += [f"--node-id={self.name}", f"--runtime-version={runtime}"]
            self.gcloud("queued-resources", "create", self.name, *flags)
        else:
            self.gcloud("tpu-vm", "create", self.name, *flags, f"--version={runtime}")

    def install(self) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            archive = Path(scratch, "mscl_jax.tar.gz")
            pack_checkout(archive)
            self.gcloud("tpu-vm", "scp", str(archive), f"{self.name}:", "--worker=all")
        self.shell("mkdir -p mscl_jax && tar -xzf mscl_jax.tar.gz -C mscl_jax")
        self.worker("install")

    def start(self) -> None:
        arguments = self.options.train_arguments
        if arguments[0] == "sweep":
            head = self.describe("tpu-vm", "networkEndpoints[0].ipAddress")
            arguments = ["sweep", "FIRST_WORKER" if self.options.dry_run else head, *arguments[1:]]
        self.worker("start", *arguments)

    def stop(self) -> None:
        self.worker("stop")

    def logs(self) -> None:
        self.worker("logs", str(self.options.lines))

    def worker_states(self) -> set[str]:
        return set(re.findall(r"training: (.+)", self.worker("status", capture=True)))

    def status(self) -> None:
        node = self.node_state()
        print(f"TPU {node}, queue {self.queue_state()}.", flush=True)
        if node == "READY" or self.options.dry_run:
            self.worker("status")

    def delete(self) -> None:
        if (queue := self.queue_state()) == DELETING:
            return
        if queue != ABSENT or (self.options.dry_run and self.options.queued):
            self.gcloud("queued-resources", "delete", self.name, "--force", "--quiet")
        elif self.node_state() not in {ABSENT, DELETING} or self.options.dry_run:
            self.gcloud("tpu-vm", "delete", self.name, "--quiet")

    def run(self) -> None:
        self._check_data()
        for restarts in range(self.options.max_restarts + 1):
            self._create_patiently(MAX_RECREATIONS if restarts else 1)
            try:
                self.install()
                self.start()
            except LaunchError:
                if not self.is_lost():
                    raise
            else:
                if self.options.dry_run or self._finishes():
                    break
            print("Training was interrupted.", flush=True)
        else:
            raise LaunchError(f"Gave up after {self.options.max_restarts} restarts.")
        if self.options.delete_when_done:
            self.delete()
        elif not self.options.dry_run:
            print(f"Training has finished. {self.name} costs money until you delete it.")

    def _check_data(self) -> None:
        if self.options.skip_data_check:
            return
        if python := installed_python():
            check = check_config if self.options.dry_run else check_data
            check(python, self.options.train_arguments)
        else:
            print("Warning: nothing is checked, since the project is not installed here.")

    def _create_patiently(self, tries: int) -> None:
        for _ in range(tries - 1):
            try:
                return self.create()
            except LaunchError as error:
                print(f"{error} Trying again.", flush=True)
                self.pause()
        return self.create()

    def _finishes(self) -> bool:
        """Waits. False means an interruption, which another start will resume from."""
        failed_polls, has_failed = 0, False
        while True:
            self.pause()
            try:
                if self.is_lost():
                    return False
                states, failed_polls = self.worker_states(), 0
            except LaunchError:
                failed_polls += 1
                if failed_polls == MAX_FAILED_POLLS:
                    raise
                continue
            if not states or "running" in states:
                continue
            if states == {"exited 0"}:
                return True
            if "stopped" in states:
                raise LaunchError("Training was stopped by the stop command.")
            if states & INTERRUPTED:
                return False
            # A preemption can fail the other workers before it shows, so look once more.
            if has_failed:
                self.logs()
                raise LaunchError(f"Training {' and '.join(sorted(states))}. {self.name} is up.")
            has_failed = True


def pack_checkout(archive: Path) -> None:
    with tarfile.open(archive, "w:gz") as tar:
        for name in checkout_files():
            tar.add(CHECKOUT / name, name)
        # For a sweep's Ray cluster. In a command it would be logged.
        token, entry = secrets.token_hex(32).encode(), tarfile.TarInfo(".ray_token")
        entry.size, entry.mode = len(token), 0o600
        tar.addfile(entry, io.BytesIO(token))


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    actions = ["run", "create", "install", "start", "status", "logs", "stop", "delete"]
    parser.add_argument("action", choices=actions)
    parser.add_argument("name", help="of the TPU, and of its queued resource")
    parser.add_argument("--zone", required=True)
    parser.add_argument("--project", help="by default, gcloud's")
    parser.add_argument("--type", help="such as v4-8, v5litepod-8 or v6e-16")
    parser.add_argument("--runtime", help="by default, the one that suits the type")
    parser.add_argument("--spot", action="store_true", help="cheaper, and may be preempted")
    parser.add_argument("--queued", action="store_true", help="wait in line for capacity")
    parser.add_argument("--max-restarts", type=int, default=10, help="for run (10)")
    parser.add_argument("--delete-when-done", action="store_true", help="for run, on success")
    parser.add_argument("--skip-data-check", action="store_true", help="for run")
    parser.add_argument("--poll-seconds", type=float, default=60, help="between looks (60)")
    parser.add_argument("--lines", type=int, default=40, help="for logs (40)")
    parser.add_argument(
        "--dry-run", action="store_true", help="check the config, print the commands"
    )
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split])
    options.train_arguments = arguments[split + 1 :]

    if options.action in {"run", "start"} and not options.train_arguments:
        parser.error("give the arguments of mscl train after --")
    is_in_bucket = re.search(r"--workdir[= ]gs://", " ".join(options.train_arguments))
    if options.train_arguments[:1] == ["sweep"] and not is_in_bucket:
        print("Warning: on several workers, a sweep needs --workdir=gs://BUCKET/FOLDER.")
    if options.action == "run" and (options.spot or options.delete_when_done) and not is_in_bucket:
        parser.error("the TPU's disk goes with it: train with --workdir=gs://BUCKET/FOLDER")
    return options


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    try:
        getattr(Tpu(options), options.action)()
    except FileNotFoundError as error:
        print(f"error: {error.filename} is not installed, or not on PATH.", file=sys.stderr)
        return 2
    except LaunchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("No longer watching. The TPU and any training on it go on.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
