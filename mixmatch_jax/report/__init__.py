"""Compares runs with each other and with the papers."""

from collections.abc import Sequence

from etils import epath

from mixmatch_jax.errors import UserError
from mixmatch_jax.report import tables
from mixmatch_jax.report.groups import group_runs
from mixmatch_jax.report.page import render_page
from mixmatch_jax.report.records import find_runs
from mixmatch_jax.support.storage import as_path, make_folder, refuse_foreign, write_atomically

_SIGNATURES = (
    rb"<!doctype html>.*<title>MixMatch report</title>",
    rb"data,method,labels,runs,error,spread,published,",
    rb"\\begin\{tabular\}.* Data +& Method +& +Labels +& +Runs ",
)


def write_report(folders: Sequence[epath.PathLike], out: epath.PathLike) -> str:
    """Writes NAME.html, NAME.table.csv and NAME.table.tex, and returns the table as text for a terminal."""
    out = as_path(out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out must end in .html, not {out.name!r}.")
    files = out, out.with_suffix(".table.csv"), out.with_suffix(".table.tex")
    for path, signature in zip(files, _SIGNATURES, strict=True):
        refuse_foreign(path, signature)
    groups = group_runs(find_runs(folders))
    contents = render_page(groups), tables.as_csv(groups), tables.as_latex(groups)
    make_folder(out.parent)
    for path, text in zip(files, contents, strict=True):
        write_atomically(path, text.encode(errors="backslashreplace"))  # A file's name need not be UTF-8.
    return f"{tables.as_text(groups)}\n\n{tables.EXPLANATION}\nWrote {out}, with the table beside it as CSV and LaTeX."
