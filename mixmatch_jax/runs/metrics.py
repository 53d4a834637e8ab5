"""metrics.jsonl, and the same numbers as TensorBoard events."""

import io
import json
from typing import Any

from etils import epath
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from mixmatch_jax.errors import UserError
from mixmatch_jax.support.checksums import checksum
from mixmatch_jax.support.storage import GrowingFile, write_atomically

Line = dict[str, Any]

_CHECKSUM = "metrics.checksum"


def metrics_are_intact(workdir: epath.Path) -> bool:
    """Checks the lines that had been logged at the last checkpoint. A log or a checksum that is missing passes."""
    if not ((workdir / _CHECKSUM).exists() and (workdir / "metrics.jsonl").exists()):
        return True
    recorded, contents = (workdir / _CHECKSUM).read_bytes(), (workdir / "metrics.jsonl").read_bytes()
    size = recorded.partition(b" ")[0]
    return size.isdigit() and recorded == _checksum_of(contents[: int(size)])


def read_metrics(workdir: epath.Path) -> list[Line]:
    """Returns a run's lines, less a last one that a kill cut short."""
    path = workdir / "metrics.jsonl"
    complete = path.read_bytes().decode(errors="replace").split("\n")[:-1] if path.exists() else []
    try:
        return [json.loads(line) for line in complete if line.strip()]
    except json.JSONDecodeError as error:
        raise UserError(f"{path} has a damaged line, which starts {error.doc[:40]!r}. Delete that line.") from None


class MetricsLog:
    """Opens a run's logs at `step`. Later lines are dropped, as their steps are about to be taken again."""

    def __init__(self, workdir: epath.Path, step: int) -> None:
        if not metrics_are_intact(workdir):
            raise UserError(
                f"{workdir / 'metrics.jsonl'} is damaged: it is not what the run logged. Restore or delete it, "
                f"or delete {_CHECKSUM} beside it to accept it as it is."
            )
        self._checksum = workdir / _CHECKSUM
        self._checksum.unlink(missing_ok=True)
        self.lines = [line for line in read_metrics(workdir) if line["step"] <= step]
        self._metrics = GrowingFile(workdir / "metrics.jsonl", b"".join(map(_as_json, self.lines)))
        events = [Event(file_version="brain.Event:2"), *map(_as_event, self.lines)]
        self._events = GrowingFile(workdir / "events.out.tfevents.mixmatch", b"".join(map(_as_record, events)))
        self.sync()

    def write(self, line: Line) -> None:
        self._metrics.write(_as_json(line))
        self._events.write(_as_record(_as_event(line)))
        self.lines.append(line)

    def sync(self) -> None:
        stored = self.lines[:]  # The loop may log more meanwhile.
        self._metrics.sync()
        self._events.sync()
        write_atomically(self._checksum, _checksum_of(b"".join(map(_as_json, stored))))


def _checksum_of(contents: bytes) -> bytes:
    return f"{len(contents)} {checksum(contents)}\n".encode()


def _as_json(line: Line) -> bytes:
    return f"{json.dumps(line)}\n".encode()


def _as_event(line: Line) -> Event:
    values = [Summary.Value(tag=name, simple_value=value) for name, value in line.items() if type(value) is float]
    return Event(wall_time=line["seconds"], step=line["step"], summary=Summary(value=values))


def _as_record(event: Event) -> bytes:
    """TensorBoard's higher-level writers import TensorFlow if it is installed."""
    RecordWriter(buffer := io.BytesIO()).write(event.SerializeToString())
    return buffer.getvalue()
