"""metrics.jsonl, and the same numbers as TensorBoard events."""

import io
import json
from typing import Any

from etils import epath
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from mixmatch_jax.errors import UserError
from mixmatch_jax.support.storage import GrowingFile

Line = dict[str, Any]


def read_metrics(workdir: epath.Path) -> list[Line]:
    """Returns a run's lines, less a last one that a kill cut short."""
    path = workdir / "metrics.jsonl"
    complete = path.read_text().split("\n")[:-1] if path.exists() else []
    try:
        return [json.loads(line) for line in complete if line.strip()]
    except json.JSONDecodeError as error:
        raise UserError(f"{path} has a damaged line, which starts {error.doc[:40]!r}. Delete that line.") from None


class MetricsLog:
    """Opens a run's logs at `step`. Later lines are dropped, as their steps are about to be taken again."""

    def __init__(self, workdir: epath.Path, step: int) -> None:
        self.lines = [line for line in read_metrics(workdir) if line["step"] <= step]
        self._metrics = GrowingFile(workdir / "metrics.jsonl", b"".join(map(_as_json, self.lines)))
        events = [Event(file_version="brain.Event:2"), *map(_as_event, self.lines)]
        self._events = GrowingFile(workdir / "events.out.tfevents.mixmatch", b"".join(map(_as_record, events)))

    def write(self, line: Line) -> None:
        self.lines.append(line)
        self._metrics.write(_as_json(line))
        self._events.write(_as_record(_as_event(line)))

    def sync(self) -> None:
        self._metrics.sync()
        self._events.sync()


def _as_json(line: Line) -> bytes:
    return f"{json.dumps(line)}\n".encode()


def _as_event(line: Line) -> Event:
    values = [Summary.Value(tag=name, simple_value=value) for name, value in line.items() if type(value) is float]
    return Event(wall_time=line["seconds"], step=line["step"], summary=Summary(value=values))


def _as_record(event: Event) -> bytes:
    """TensorBoard's higher-level writers import TensorFlow if it is installed."""
    RecordWriter(buffer := io.BytesIO()).write(event.SerializeToString())
    return buffer.getvalue()
