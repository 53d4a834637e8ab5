"""metrics.jsonl, and the same numbers as TensorBoard events."""

import json
from typing import Any

from etils import epath
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from mixmatch_jax.errors import UserError
from mixmatch_jax.training.workdir import write_atomically

Line = dict[str, Any]


def read_metrics(workdir: epath.Path) -> list[Line]:
    """Returns a run's lines, less a last one that a kill cut short."""
    path = workdir / "metrics.jsonl"
    complete = path.read_text().split("\n")[:-1] if path.exists() else []
    try:
        return [json.loads(line) for line in complete if line.strip()]
    except json.JSONDecodeError as error:
        raise UserError(f"{path} has a damaged line, which starts {error.doc[:40]!r}. Delete that line.") from None


class Logs:
    """Opens a run's logs at `step`. Later lines are dropped, as their steps are about to be taken again."""

    def __init__(self, workdir: epath.Path, step: int) -> None:
        self.lines = [line for line in read_metrics(workdir) if line["step"] <= step]
        write_atomically(workdir / "metrics.jsonl", "".join(json.dumps(line) + "\n" for line in self.lines))
        self._metrics = (workdir / "metrics.jsonl").open("a")
        # TensorBoard's higher-level writers import TensorFlow if it is installed.
        self._events = RecordWriter((workdir / "events.out.tfevents.mixmatch").open("wb"))
        self._events.write(Event(file_version="brain.Event:2").SerializeToString())
        for line in self.lines:
            self._write_event(line)

    @property
    def evaluations(self) -> list[Line]:
        return [line for line in self.lines if "labeled_error" in line]

    def write(self, line: Line) -> None:
        self.lines.append(line)
        self._metrics.write(json.dumps(line) + "\n")
        self._write_event(line)
        self._metrics.flush()
        self._events.flush()

    def close(self) -> None:
        self._metrics.close()
        self._events.close()

    def _write_event(self, line: Line) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in line.items() if type(value) is float]
        event = Event(wall_time=line["seconds"], step=line["step"], summary=Summary(value=values))
        self._events.write(event.SerializeToString())
