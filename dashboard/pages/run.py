"""One run in detail."""

import shlex
from functools import partial

import streamlit as st
from rich.filesize import decimal
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.variants import Row, Variant
from ...core.basics.archives import FOLDER
from ...core.basics.dotted_keys import flatten, spell
from ...core.basics.formats import escape_markdown, rounded
from ...core.settings.provenance import PATCH
from ...core.studies.plan import COMMAND
from ...db.engine.database import Database
from ...db.files import blobs
from ...db.read import lookup, run_files, search, study_results
from ...db.reviews import reviewed
from ...db.schema import SCRIPTED, UNSUCCESSFUL
from .. import access, visit
from ..components import address, curve_panel, media_panel, refresh, run_table, widgets
from ..drawing.marks import samples
from ..experiment_pages import claims, evaluations

_CHOICES, _CHARTS, _MEDIA_ACROSS = 50, 6, 3
_MOST_RELATED = 200
_LOG_CHARACTERS = 100_000
# Streamlit holds a download whole in the server's memory.
_MOST_SERVED_BYTES = 200_000_000


def show(connection: Connection) -> None:
    """The run that the address names, or else the latest."""
    latest = lookup.list_runs(connection, search.ids(connection, search.Search(), _CHOICES))
    if not (recent := {row["run_id"]: row for row in latest}):
        refresh.on_lab()
        widgets.no_runs()
        return
    if asked := visit.get("id"):
        linked = lookup.find_run(connection, asked)
        recent[linked["run_id"]] = linked
        visit.keep("id", [linked["run_id"]])

    def name(run_id: str) -> str:
        row = recent[run_id]
        seed = "" if row["seed"] is None else f" · seed {row['seed']}"
        return f"{run_id[:8]} · {row['study']} · {row['name'] or row['experiment']}{seed}"

    run = recent[address.choose("Run", "id", list(recent), name)]
    refresh.on_runs([run["id"]])
    refresh.on(partial(lookup.log_size, run=run["id"]))
    files = run_files.latest(connection, run["id"])
    every_attempt = lookup.attempts(connection, run["run_id"])
    # A resumed script's command and patch are those of its first attempt, and so is this commit.
    first = every_attempt[0] if run["tracked"] and every_attempt else run
    _about(run | {key: first[key] for key in ("git_commit", "git_dirty")}, files)
    related = _related(connection, run)
    _results(connection, run)
    _curves(connection, run)
    _media(connection, run)
    if run["experiment"] not in SCRIPTED:
        found = study_results.variants(connection, [run["study"]], [run["config_hash"]])
        found = [each for each in found if each.runs[0]["variant"] == run["variant"]]
        for each in reviewed(connection, found, found):
            claims.show(each)
    left, right = st.columns(2)
    with left:
        widgets.section("Config")
        widgets.pairs({key: spell(value) for key, value in flatten(run["config"]).items()})
    with right:
        widgets.section("Provenance")
        widgets.pairs(labels.provenance(run))
    if attempts := labels.attempts(every_attempt):
        widgets.section("Attempts", "Each time that the run was started or resumed. Times are UTC.")
        widgets.table(attempts, list(attempts[0]))
    if related:
        widgets.section("Lineage")
        run_table.show(related, ["relation", "study", "experiment", "seed", "status"])
    _usage(connection, run)
    _artifacts(connection, run, files)
    _log(connection, run)


def _about(run: Row, files: dict[str, Row]) -> None:
    words = " · ".join(filter(None, [labels.state(run), run["dataset"], labels.tags(run)[:2000]]))
    st.markdown(widgets.marked(words, synthetic=run["synthetic"]))
    address.link(f"Its study, {run['study']}", "study", study=run["study"])
    if run["notes"]:
        st.text(run["notes"])
    if error := labels.error(run):
        st.error(escape_markdown(error))
    if run["traceback"]:
        st.code(run["traceback"], language=None)
    if lines := _again(run, patched=PATCH in files):
        lost = run["git_dirty"] and run["experiment"] != COMMAND and PATCH not in files
        st.caption(f"To run it again{', though its code had uncommitted changes' if lost else ''}:")
        st.code("\n".join(lines), language=None)


def _again(run: Row, *, patched: bool) -> list[str]:
    short = run["run_id"][:8]
    if not run["tracked"]:
        if run["status"] == "succeeded":
            flag = " --allow-commands" if run["experiment"] == COMMAND else ""
            return [f"worldlab reproduce {short}{flag}"]
        return [f"worldlab retry {short}"] if run["status"] in UNSUCCESSFUL else []
    checkout = run["git_commit"] and shlex.join(["git", "checkout", run["git_commit"]])
    top = '"$(git rev-parse --show-toplevel)"'
    download = f'patch=$(worldlab download {short} "$(mktemp -d)" --name {PATCH})'
    patch = patched and f'{download}\ngit -C {top} apply "$patch"'
    return [each for each in (checkout, patch, run["command"]) if isinstance(each, str)]


def _related(connection: Connection, run: Row) -> list[Row]:
    """Show what it evaluates and what evaluates it, and give the other runs that it is tied to."""
    before = lookup.list_runs(connection, lookup.ids_of(connection, [run["upstream_run_id"] or ""]))
    after = lookup.list_runs(connection, lookup.downstream(connection, run["id"], _MOST_RELATED))
    refresh.on(partial(lookup.downstream, run=run["id"], limit=_MOST_RELATED))
    refresh.on_runs([each["id"] for each in after])
    for own, variant in evaluations.among(connection, [run] if run["upstream_run_id"] else []):
        with st.container(key="evaluated", horizontal=True, vertical_alignment="center"):
            _trained_by(connection, before.pop() if before else None, own, variant)
    if found := evaluations.among(connection, after):
        evaluations.show(connection, run, found)
    shown = {each["id"] for each, _ in found}
    related = [row | {"relation": "this run builds on it"} for row in before]
    return related + [
        r | {"relation": "it builds on this run"} for r in after if r["id"] not in shown
    ]


def _trained_by(connection: Connection, training: Row | None, own: Row, variant: Variant) -> None:
    if training is None:
        st.markdown(f"It evaluates the run {own['evaluates'][:8]}, which is not in this database.")
        return
    file = evaluations.weights(own, variant, run_files.artifacts(connection, training["id"]))
    name = f"{training['run_id'][:8]} · {training['study']} · {labels.run(training)}"
    link = address.markdown(name, address.of("run", id=training["run_id"]))
    words = escape_markdown(evaluations.weights_in_words(file, variant))
    st.markdown(f"It evaluates {words}, from the training run {link}.", width="content")
    if file:
        _download_button(training, file, "evaluated")


def _results(connection: Connection, run: Row) -> None:
    if results := lookup.results(connection, run["id"]):
        widgets.section("Results")
        lines = labels.results(results, 5, "denominator", "population")
        widths = {"value": {"width": 100}, "denominator": {"width": 290}}
        widgets.table(lines, list(lines[0]), column_config=widths)
    if budgets := labels.budgets(lookup.budgets(connection, run["id"])):
        how = "its script declared" if run["experiment"] in SCRIPTED else "it was handed over"
        about = f"What each method read at test time, and in training besides: as {how}."
        widgets.section("Information budgets", about)
        widgets.table(budgets, list(budgets[0]), height="content")


def _some(label: str, key: str, names: list[str]) -> list[str]:
    """All of a few names; of many, the chosen ones or else the first."""
    if len(names) <= _CHARTS:
        return names
    blank = f"The first {_CHARTS} of {len(names):,}"
    return address.several(label, key, names, blank) or names[:_CHARTS]


def _curves(connection: Connection, run: Row) -> None:
    counted = curve_panel.available(connection, [run])
    held = curve_panel.available(connection, [run], held=True)
    if not (found := {name: counted.get(name, []) + held.get(name, []) for name in counted | held}):
        return
    widgets.section("Curves", "They grow as the run goes on. A long one keeps its extremes.")
    names = _some("Curves", "curve", list(found))
    columns = st.columns(min(len(names), 2))
    for index, name in enumerate(name for name in names if name in found):
        with columns[index % len(columns)]:
            curve_panel.chart(connection, name, found[name], {run["run_id"]: ""}, f"curve-{index}")
    if not (ends := labels.curves(run, [curve for each in counted.values() for _, curve in each])):
        return
    texts = [[v if isinstance(v, str) else rounded(v, 5) for v in row.values()] for row in ends]
    widgets.cells(list(ends[0]), texts, "curve-ends")


def _media(connection: Connection, run: Row) -> None:
    if not (names := run_files.media_names(connection, [run["id"]])):
        return
    widgets.section("Media")
    for index, name in enumerate(_some("Media", "media", names)):
        if index % _MEDIA_ACROSS == 0:
            columns = st.columns(_MEDIA_ACROSS, gap="medium")
        with columns[index % _MEDIA_ACROSS]:
            media_panel.show(connection, name, {run["id"]: ""})


def _usage(connection: Connection, run: Row) -> None:
    if found := run_files.usage(connection, run["id"]):
        widgets.section("Machine", "What the script and its child processes used, and their GPUs.")
        for column, (unit, drawn) in zip(st.columns(2), samples.usage(found).items(), strict=True):
            with column:
                widgets.chart(drawn, f"usage-{unit}")


def _artifacts(connection: Connection, run: Row, files: dict[str, Row]) -> None:
    if not files:
        return
    widgets.section("Artifacts")
    every = run_files.artifacts(connection, run["id"])
    with st.container(horizontal=True):
        for each in list(files.values())[:_CHOICES]:
            _download_button(run, each, "latest")
    if len(every) > min(len(files), _CHOICES):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            labelled = {_file_label(each): each for each in every}
            chosen = address.choose("Every version", "version", list(labelled)[::-1])
            _download_button(run, labelled[chosen], "chosen")


def _file_label(file: Row) -> str:
    step = "" if file["step"] is None else f", step {file['step']:,}"
    return f"{file['name']}{step} ({decimal(file['size_bytes'])})"


def _download_button(run: Row, file: Row, kind: str) -> None:
    name = file["name"]
    if file["size_bytes"] > _MOST_SERVED_BYTES:
        step = [] if file["step"] is None else [f"--step={file['step']}"]
        with st.popover(escape_markdown(_file_label(file))):
            st.caption("This is too large for the page to serve. Get it with:")
            command = ["worldlab", "download", run["run_id"][:8], f"--name={name}", *step]
            st.code(shlex.join(command), language="sh", wrap_lines=True)
        return
    st.download_button(
        escape_markdown(_file_label(file)),
        partial(_download, access.database(), file["sha256"]),
        f"{name.removesuffix(FOLDER)}.tar" if name.endswith(FOLDER) else name,
        key=f"{kind} {name}",
        on_click="ignore",
    )


def _log(connection: Connection, run: Row) -> None:
    if log := lookup.log(connection, run["id"]):
        cut = len(log) > _LOG_CHARACTERS
        widgets.section("Log", "Only the end is shown; worldlab logs prints it all." if cut else "")
        st.code(
            log[-_LOG_CHARACTERS:], language=None, height=360 if log.count("\n") > 16 else "content"
        )


def _download(database: Database, sha256: str) -> bytes:
    """Called on the click, long after the page's own transaction has ended."""
    with database.read() as connection:
        return blobs.get(connection, sha256)
