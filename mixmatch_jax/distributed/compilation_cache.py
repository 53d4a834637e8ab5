"""JAX's cache of compiled programs, with the checksums that it lacks."""

import atexit
import contextlib
import json
import zlib
from pathlib import Path

import filelock
import jax

_LARGEST_BYTES = 2**28  # All of it is checked at each start.


def keep_compiled_programs(folder: Path) -> None:
    """Has JAX keep its programs in `folder`."""
    drop_damaged_programs(folder)
    atexit.register(drop_damaged_programs, folder, only_new=True)
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", _LARGEST_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def drop_damaged_programs(folder: Path, only_new: bool = False) -> None:
    """Records each new program's checksum, and deletes any that no longer has its own. JAX never replaces one."""
    record, known, checked = folder / "checksums.json", {}, {}
    if not folder.exists():
        return
    with filelock.FileLock(folder / ".lockfile"):  # JAX holds it while it writes.
        with contextlib.suppress(FileNotFoundError, ValueError):
            known = json.loads(record.read_bytes())
        for path in folder.glob("*-cache"):
            found = known[path.name] if only_new and path.name in known else zlib.crc32(path.read_bytes())
            # JAX writes KEY-cache and then KEY-atime, so one without the other was cut short.
            if known.get(path.name, found) == found and Path(f"{str(path)[:-5]}atime").exists():
                checked[path.name] = found
            else:
                path.unlink()
        with contextlib.suppress(OSError):  # On a full disk, the programs are checked from a later start.
            record.write_text(json.dumps(checked))
