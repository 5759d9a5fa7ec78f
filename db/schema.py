"""The tables. They are private; the `v_` views, which `views.sql` shows, are the public face.

Times are seconds since 1970 by the database's clock. A value that is not finite is stored as
NULL with its kind in `nonfinite`, so that SQL can never average or rank it as a number.
"""

import math
from collections.abc import Mapping
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    ColumnElement,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    FromClause,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    and_,
    case,
    column,
    false,
    func,
    literal,
    select,
    table,
)

LIVE = ("queued", "running")
UNSUCCESSFUL = ("failed", "cancelled", "lost")
STATES = (*LIVE, "succeeded", *UNSUCCESSFUL)
# The status that the views give a script whose ending could not be seen.
UNKNOWN = "unknown"
# The experiments of users' own scripts: of one that tracks itself, and of one that a worker runs.
SCRIPTED = ("tracked", "command")
VIEWS = (
    "v_runs",
    "v_params",
    "v_budgets",
    "v_results",
    "v_unit_results",
    "v_seed_summary",
    "v_curves",
    "v_curve_summary",
    "v_tags",
    "v_attempts",
    "v_abandoned_points",
    "v_artifacts",
    "v_media",
    "v_usage",
    "v_splits",
)
PRIVATE_VIEWS = (
    *("kept_runs", "marked_runs", "later_runs", "reruns", "rivals", "run_variants"),
    *("replaced_curves", "distinct_results", "left_out", "standing_files"),
)
UNKNOWN_N = -1
# What tells runs of one config and seed apart.
MARKS = ("group", "name", "source", "code")

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)

# Byte order, so that both databases sort names alike.
_TEXT = Text().with_variant(Text(collation="C"), "postgresql")
_ID = BigInteger().with_variant(Integer(), "sqlite")


def _required(name: str, kind: Any = _TEXT, *more: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, *more, nullable=False, **options)


def _key(name: str, kind: Any = _TEXT, *more: Any) -> Column[Any]:
    return Column(name, kind, *more, primary_key=True, autoincrement=False)


def _run() -> Column[Any]:
    return _key("run", _ID, ForeignKey("runs.id"))


def _made() -> list[Any]:
    return [_required("owner"), _required("created_at", Double)]


def _measurement() -> list[Any]:
    return [
        Column("value", Double),
        Column("nonfinite", _TEXT),
        CheckConstraint("(value IS NULL) <> (nonfinite IS NULL)", name="value_or_kind"),
    ]


def _result(*more_keys: str) -> list[Any]:
    return [
        _run(),
        *map(_key, ("method", "metric", "split", "condition", "axis")),
        # 0 where there is no axis, since a key holds no NULL; the views give NULL back.
        _key("level", Double),
        *map(_key, more_keys),
        *_measurement(),
        # UNKNOWN_N where a script did not say; the views give NULL back.
        _required("n", BigInteger),
        _required("population"),
        _required("denominator"),
        _required("better"),
    ]


studies = Table(
    "studies",
    metadata,
    _key("name"),
    *_made(),
    _required("n_runs", BigInteger, server_default="0"),
    _required("last_run", BigInteger, server_default="0"),
)

runs = Table(
    "runs",
    metadata,
    # `id` is local to one database and keeps the large tables small; `run_id` is the identity.
    Column("id", _ID, primary_key=True),
    _required("run_id", unique=True),
    _required("study", _TEXT, ForeignKey("studies.name")),
    _required("experiment"),
    _required("config"),
    _required("config_hash"),
    # JSON: the protocol version and the digests of user modules that a worker must match.
    _required("requires"),
    # See `stored_seed`.
    Column("seed", BigInteger),
    Column("dataset", _TEXT),
    Column("dataset_fingerprint", _TEXT),
    _required("synthetic", Boolean),
    Column("upstream", _ID, ForeignKey("runs.id")),
    _required("owner"),
    _required("status"),
    _required("priority", Integer, default=0),
    # The kind of device that a worker must have, and what an attempt may spend; NULL for any.
    Column("needs", _TEXT),
    Column("time_limit_s", Double),
    Column("memory_limit_mb", Double),
    # For a tracked run, the session that may end it.
    Column("worker_id", _TEXT),
    _required("archived", Boolean, default=False),
    _required("attempts", Integer, default=0),
    # Attempts that ended without a word. One handed back by a stopping worker is not among them.
    _required("losses", Integer, default=0),
    Column("lease_expires_at", Double),
    Column("progress", Double),
    _required("created_at", Double),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("duration_s", Double),
    Column("peak_memory_mb", Double),
    Column("host", _TEXT),
    Column("device", _TEXT),
    Column("threads", Integer),
    Column("git_commit", _TEXT),
    Column("git_dirty", Boolean),
    Column("versions", _TEXT),
    Column("error", _TEXT),
    Column("traceback", _TEXT),
    _required("tracked", Boolean, server_default=false()),
    # JSON: the run's scores.
    _required("summary", server_default="{}"),
    Column("notes", _TEXT),
    # Of a tracked run: its script's command line, and when it last wrote.
    Column("command", _TEXT),
    Column("changed_at", Double),
    # NULL until the run has finished, and so has results that count. Of two runs that measure the
    # same thing, the higher stands. It is `created_at`.
    Column("precedence", Double),
    # Its status is then 'succeeded', but it has no precedence.
    _required("ending_unknown", Boolean, server_default=false()),
    # JSON: what a finished run has measured since it was resumed. It counts once that succeeds.
    Column("held_results", _TEXT),
    # These times, and those of tags, budgets and artifacts, tell a merge which edit is the later.
    Column("archived_at", Double),
    Column("notes_at", Double),
    Column("name", _TEXT),
    Column("name_at", Double),
    Column("study_at", Double),
    # JSON: the dotted keys of `config` that `config_hash` leaves out, or NULL if there are none.
    Column("ignored", _TEXT),
    # Of an evaluation: the `run_id` of the run that trained its model, which may still be running.
    Column("evaluates", _TEXT),
    # JSON: what it took from that run. See `TrainingRun`.
    Column("training", _TEXT),
    # A digest of the user's code that made the run, and the file that it was imported from.
    Column("code", _TEXT),
    Column("source", _TEXT),
    # Of a run in the bin: when it was deleted, and by whom. No view shows it.
    Column("binned_at", Double),
    Column("binned_by", _TEXT),
    CheckConstraint(f"status IN {STATES}", name="status"),
    Index("ix_runs_identity", "config_hash", "seed", "study", "status"),
    Index("ix_runs_config", "study", "config_hash", "status"),
    Index("ix_runs_study", "study", "id"),
    Index("ix_runs_upstream", "upstream", "status"),
    Index("ix_runs_progress", "study", "status", "archived"),
    *(Index(f"ix_runs_{name}", name, "id") for name in ("status", "owner", "experiment")),
)
Index("ix_runs_queue", runs.c.status, runs.c.priority.desc(), runs.c.id)


def _index_where_set(name: str, first: Column[Any], *more: Column[Any]) -> None:
    some = first.is_not(None)
    Index(name, first, *more, sqlite_where=some, postgresql_where=some)


_index_where_set("ix_runs_evaluates", runs.c.evaluates)
_index_where_set("ix_runs_data", runs.c.dataset_fingerprint, runs.c.seed)
_index_where_set("ix_runs_archived", runs.c.archived_at)
# An open page asks of it whether any run has been archived or restored.
EVER_ARCHIVED = runs.c.archived_at.is_not(None)

# A queued run's earlier attempts, and every attempt of a tracked run that has been resumed.
attempts = Table(
    "attempts",
    metadata,
    _run(),
    _key("number", Integer),
    # The worker or script. Two databases may each give a resumed run the same number.
    _key("session"),
    _required("status"),
    # False of a script that resumed the run and logged no point or result.
    _required("worked", Boolean),
    *(Column(name, Double) for name in ("started_at", "finished_at", "duration_s")),
    *(Column(name, Double) for name in ("changed_at", "lease_expires_at")),
    Column("git_dirty", Boolean),
    *(Column(name, _TEXT) for name in ("git_commit", "host", "versions", "command")),
    *(Column(name, _TEXT) for name in ("error", "traceback")),
)

workers = Table(
    "workers",
    metadata,
    _key("worker_id"),
    _required("host"),
    _required("pid", Integer),
    _required("owner"),
    _required("jobs", Integer),
    _required("device"),
    _required("draining", Boolean),
    _required("alive_until", Double),
)

params = Table(
    "params",
    metadata,
    _run(),
    _key("name"),
    Column("value_text", _TEXT),
    Column("value_number", Double),
    Index("ix_params_value", "name", "value_number", "run"),
    sqlite_with_rowid=False,
)

scores = Table(
    "scores",
    metadata,
    _run(),
    _key("name"),
    # NULL for NaN. Here infinity is itself, since these are only compared and sorted.
    Column("value_number", Double),
    Index("ix_scores_value", "name", "value_number", "run"),
    sqlite_with_rowid=False,
)

tags = Table(
    "tags",
    metadata,
    _run(),
    _key("name"),
    _required("value"),
    Column("set_at", Double),
    Index("ix_tags_name", "name", "run"),
    sqlite_with_rowid=False,
)

# What has been taken away is remembered, so that no merge or late spool brings it back.
removed_tags = Table(
    "removed_tags", metadata, _run(), _key("name"), _required("removed_at", Double)
)

deleted_runs = Table(
    "deleted_runs",
    metadata,
    _key("run_id"),
    _required("deleted_at", Double),
    _required("deleted_by"),
)

budgets = Table(
    "budgets",
    metadata,
    _run(),
    _key("method"),
    # NULL where a script did not say.
    Column("reads", _TEXT),
    Column("supervision", _TEXT),
    _required("oracle", Boolean),
    _required("enforced", Boolean),
    Column("train_units", BigInteger),
    Column("updates", BigInteger),
    Column("parameters", BigInteger),
    Column("set_at", Double),
    Column("samples", BigInteger),
    Column("readout_supervision", _TEXT),
    Column("readout_parameters", BigInteger),
    Column("readout_reduction", _TEXT),
    Column("results_hash", _TEXT),
    Column("planner", _TEXT),
    Column("candidates", BigInteger),
    Column("rounds", BigInteger),
    Column("model_calls", BigInteger),
    sqlite_with_rowid=False,
)

results = Table("results", metadata, *_result(), sqlite_with_rowid=False)

unit_results = Table("unit_results", metadata, *_result("unit"), sqlite_with_rowid=False)

curves = Table(
    "curves",
    metadata,
    Column("id", _ID, primary_key=True),
    _required("run", _ID, ForeignKey("runs.id")),
    _required("method"),
    _required("name"),
    # The latest attempt that logged to it, and the step at which that one began.
    _required("attempt", Integer, server_default="1"),
    Column("first_step", BigInteger),
    # See `outlines.py`.
    Column("outline", LargeBinary),
    # Logged since its run finished. It is no curve of the run's until an attempt succeeds again.
    _required("held", Boolean, server_default=false()),
    # The first step at which different values were logged. See `repeated_points`.
    Column("first_repeat", BigInteger),
    Index("ix_curves_identity", "run", "method", "name", "held", unique=True),
)
# The columns that describe a curve, and are small.
OF_CURVES = [each for each in curves.c if each.name != "outline"]

curve_points = Table(
    "curve_points",
    metadata,
    _key("curve", _ID),
    _key("step", BigInteger),
    # PostgreSQL is too slow to check this for every point; `db check` does instead.
    ForeignKeyConstraint(["curve"], ["curves.id"]).ddl_if(dialect="sqlite"),
    *_measurement(),
    # By the clock of whatever logged it; NULL where that is not known.
    Column("logged_at", Double),
    sqlite_with_rowid=False,
)

LAST_STEP = select(func.max(curve_points.c.step)).filter_by(curve=curves.c.id).scalar_subquery()

# Points that are no part of the history that led to their run's end.
abandoned_points = Table(
    "abandoned_points",
    metadata,
    _run(),
    _key("attempt", Integer),
    *map(_key, ("method", "name")),
    _key("step", BigInteger),
    *_measurement(),
    Column("logged_at", Double),
)

# What has become of a repeated value's step: it is on the curve, is held back, or was abandoned.
REPEATED, HELD, ABANDONED = "repeated", "held", "abandoned"

# Values that gave way to a later one of the same curve and step.
repeated_points = Table(
    "repeated_points",
    metadata,
    _run(),
    *map(_key, ("method", "name")),
    _key("attempt", Integer),
    # 0 where it is not known; the view gives NULL back.
    _key("logged_at", Double),
    _key("step", BigInteger),
    *_measurement(),
    # REPEATED, HELD or ABANDONED.
    _required("reason"),
)

# What a script's process used of its machine. It is apart from the curves, and so in no table.
usage = Table(
    "usage",
    metadata,
    _run(),
    _key("attempt", Integer),
    _key("name"),
    _key("logged_at", Double),
    _required("value", Double),
)

logs = Table(
    "logs",
    metadata,
    _run(),
    _key("attempt", Integer),
    _key("position", BigInteger),
    _required("text"),
)

blobs = Table(
    "blobs",
    metadata,
    _key("sha256"),
    _required("size_bytes", BigInteger),
    # Of one that was stored ahead of the row that will refer to it: `db gc` spares it until then.
    Column("held_until", Double),
)

blob_chunks = Table(
    "blob_chunks",
    metadata,
    _key("sha256", _TEXT, ForeignKey("blobs.sha256")),
    _key("position", Integer),
    _required("data", LargeBinary),
)

# The content of a large blob, in place of `blob_chunks`. See `files/uploads.py`.
uploads = Table(
    "uploads",
    metadata,
    _key("upload"),
    # NULL while it is being written, and once it is of no use.
    Column("sha256", _TEXT, ForeignKey("blobs.sha256"), unique=True),
    _required("size_bytes", BigInteger),
    # The hash of its first chunk.
    _required("head"),
    # The lease of whoever is writing it: 0 once that has ended, and -1 once it is being freed.
    _required("held_until", Double),
    # Unless its chunks are here: the store that has them, and the one database that may free them.
    Column("store", _TEXT),
    Column("owner", _TEXT),
)

upload_chunks = Table(
    "upload_chunks",
    metadata,
    _key("upload", _TEXT, ForeignKey("uploads.upload")),
    _key("position", Integer),
    _required("data", LargeBinary),
)

# At most one row: where new uploads go.
file_store = Table("file_store", metadata, _key("url"))

artifacts = Table(
    "artifacts",
    metadata,
    _run(),
    _key("name"),
    _required("sha256", _TEXT, ForeignKey("blobs.sha256")),
    Column("set_at", Double),
    Index("ix_artifacts_content", "sha256"),
)

ARTIFACT = "artifact"

# Media, and versions of artifacts. Every attempt's are kept; `standing_files` has those that count.
step_files = Table(
    "step_files",
    metadata,
    _run(),
    # ARTIFACT, 'image', 'video', 'audio' or 'histogram'.
    *map(_key, ("kind", "method", "name")),
    _key("step", BigInteger),
    _key("attempt", Integer),
    # Its place in a list that was logged at once.
    _key("position", Integer),
    _required("sha256", _TEXT, ForeignKey("blobs.sha256")),
    _required("media_type"),
    _required("caption"),
    _required("set_at", Double),
    Index("ix_step_files_content", "sha256"),
)

# Apart from the blobs, because each is replaced by the next and none outlives a success.
saved_states = Table(
    "saved_states", metadata, _run(), _key("position", Integer), _required("data", LargeBinary)
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", _ID, primary_key=True),
    _required("name"),
    _required("fingerprint"),
    _required("sha256", _TEXT, ForeignKey("blobs.sha256")),
    _required("synthetic", Boolean),
    _required("shape"),
    *_made(),
)

# The splits of a version of a dataset, apart from its content, which other versions may share.
splits = Table(
    "splits",
    metadata,
    *map(_key, ("fingerprint", "unit")),
    _required("split"),
    _required("chosen_by"),
)

queries = Table("queries", metadata, _key("name"), _required("sql"), *_made())

# `address` is a page of the dashboard and its query string, such as runs?study=a.
saved_views = Table("saved_views", metadata, _key("name"), _required("address"), *_made())

# What running a run makes, besides its curves and files.
WORK = (params, scores, results, unit_results, saved_states, repeated_points)

# The views that Python reads, each with the columns that it needs.
v_runs = table(
    "v_runs",
    *(column(name, Text) for name in ("run_id", "status")),
    *(column(name, Boolean) for name in ("archived", "superseded", "finished")),
    column("n_replaced", Integer),
)
reruns = table("reruns", column("run"), column("later"))
rivals = table("rivals", *map(column, ("run", "later", "study", "config_hash", "apart")))
run_variants = table("run_variants", *map(column, ("id", *MARKS, "variant")))
replaced_curves = table("replaced_curves", column("run"), column("curve"))
standing_files = table("standing_files", *(column(each.name) for each in step_files.c))
v_budgets = table("v_budgets", column("run_id"), *(column(each.name) for each in budgets.c))
_OF_RESULTS: dict[str, Any] = {
    **dict.fromkeys(["run_id", "study", "experiment", "config_hash", "variant"], Text),
    "dataset": Text,
    **{"synthetic": Boolean, "seed": Integer},
    **dict.fromkeys(["method", "metric", "split", "condition", "axis"], Text),
    **{"level": Double, "unit": Text, "value": Double, "nonfinite": Text, "n": Integer},
    **{"population": Text, "denominator": Text, "oracle": Boolean, "better": Text},
}
v_unit_results = table("v_unit_results", *(column(*each) for each in _OF_RESULTS.items()))
v_results = table("v_results", *(column(*c) for c in _OF_RESULTS.items() if c[0] != "unit"))

# Which rows of `v_runs` count. The result views hold results of only these.
COUNTS = and_(v_runs.c.finished, ~v_runs.c.archived, ~v_runs.c.superseded)


def counts(run: Mapping[str, Any]) -> bool:
    """COUNTS of a row that has been read. PostgreSQL takes 30 ms to plan each use of superseded."""
    return bool(run["finished"] and not run["archived"] and not run["superseded"])


def stored_seed(seed: int | None) -> int | None:
    """A seed as a signed 64-bit integer: one of 2^63 or more has the same bits, and is negative."""
    return seed - 2**64 if seed is not None and seed >= 2**63 else seed


def true_seed(stored: int | None) -> int | None:
    """The inverse of `stored_seed`."""
    return None if stored is None else stored % 2**64


def ordered(source: FromClause) -> ColumnElement[float]:
    """`value` with the infinities in their places, to compare and sort by. NaN stays NULL."""
    kinds = {"inf": literal(math.inf, Double), "-inf": literal(-math.inf, Double)}
    return case(kinds, value=source.c.nonfinite, else_=source.c.value)


def split_value(value: float) -> dict[str, Any]:
    """A float as the columns `value` and `nonfinite`."""
    finite = math.isfinite(value)
    return {"value": value if finite else None, "nonfinite": None if finite else str(value)}


def join_value(value: float | None, nonfinite: str | None) -> float:
    """The inverse of `split_value`."""
    return float(nonfinite or "nan") if value is None else value
