"""Describes the machine behind a measurement."""

import importlib.metadata
import platform
import re
from pathlib import Path

import joblib


def describe_hardware(libraries: tuple[str, ...] = ("jax", "flax")) -> dict[str, str | int]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return {
        "cpu": model[1] if model else platform.processor(),
        "cores": joblib.cpu_count(),
        "python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in libraries},
    }


def process_megabytes(field: str) -> int:
    """Reads VmRSS or its peak, VmHWM. A child would inherit ru_maxrss from its parent. 0 where there is no /proc."""
    status = Path("/proc/self/status")
    return int(status.read_text().split(f"{field}:")[1].split()[0]) // 1024 if status.exists() else 0
