"""Compares runs with each other and with the papers."""

from collections.abc import Sequence

from etils import epath

from mixmatch_jax.errors import UserError
from mixmatch_jax.report import tables
from mixmatch_jax.report.groups import group_runs
from mixmatch_jax.report.page import render_page
from mixmatch_jax.report.records import find_runs
from mixmatch_jax.support.storage import as_path, make_folder, write_atomically


def write_report(folders: Sequence[epath.PathLike], out: epath.PathLike) -> str:
    """Writes NAME.html, NAME.table.csv and NAME.table.tex, and returns the table as text for a terminal."""
    out = as_path(out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out must end in .html, not {out.name!r}.")
    groups = group_runs(find_runs(folders))
    page = render_page(groups)
    make_folder(out.parent)
    write_atomically(out, page)
    write_atomically(out.with_suffix(".table.csv"), tables.as_csv(groups))
    write_atomically(out.with_suffix(".table.tex"), tables.as_latex(groups))
    return f"{tables.as_text(groups)}\n\nWrote {out}, with the table beside it as CSV and LaTeX."
