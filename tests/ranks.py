"""Running a script as the ranks of a job, on the loopback interface."""

import contextlib
import ipaddress
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

LAUNCHER = (sys.executable, "-m", "oneflow.distributed.launch")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def started(*command, env=None):
    """A running command, whose process group is killed at the end. `env` adds to ours."""
    with subprocess.Popen(
        [str(word) for word in command],
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            _kill(process)


def finished(process, timeout=120):
    """Wait for a started command, and for every process that shares its output."""
    try:
        output = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired as error:
        _kill(process)
        error.add_note("\n".join(process.communicate(timeout=10)))
        raise
    return subprocess.CompletedProcess(process.args, process.returncode, *output)


def launch_words(ranks):
    """What follows `python` to start a job of so many ranks."""
    return [*LAUNCHER[1:], "--nproc_per_node", ranks, "--master_port", free_port()]


def launched(script, ranks, *arguments, timeout=120, env=None, flags=()):
    """Run a script (a path, or source text) under the launcher, which gets the `flags`."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(script, str) and not script.endswith(".py"):
            source, script = script, Path(folder, "script.py")
            script.write_text(textwrap.dedent(source))
        words = *launch_words(ranks), *flags, script, *arguments
        with started(sys.executable, *words, env=env) as launcher:
            return finished(launcher, timeout)


def listening_addresses(process):
    sockets = {path.resolve().name for path in Path(f"/proc/{process}/fd").iterdir()}
    for table in Path(f"/proc/{process}/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[3] == "0A" and f"socket:[{row[9]}]" in sockets:
                words = textwrap.wrap(row[1].partition(":")[0], 8)
                ip = ipaddress.ip_address(b"".join(struct.pack("=I", int(w, 16)) for w in words))
                yield getattr(ip, "ipv4_mapped", None) or ip


def _kill(process):
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
