"""What Linux knows of the hardware and of other processes."""

import os
import re
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path


def hardware():
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = f"{len(os.sched_getaffinity(0))} cores of {named[1] if named else os.uname().machine}"
    return ", ".join([cpu, *(gpus() or ["no GPU"])])


def gpus():
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return []
    return re.findall(r"GPU \d+: (.*?) \(", subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout)


def family(pid):
    """A process and all that descend from it."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # it has ended meanwhile
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    found = [pid]
    for member in found:
        found += [child for child, parent in parents.items() if parent == member]
    return found


def is_alive(pid):
    """An orphan that has ended may never be reaped."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def cpu_seconds(pid):
    """Of all threads, kernel included. This is clock_getcpuclockid's clock; /proc counts only in ticks of 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)


def resident_megabytes(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
