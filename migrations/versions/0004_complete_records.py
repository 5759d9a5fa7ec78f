"""Add splits and evaluations of training runs, and fill in what earlier releases left unsaid."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

# The defaults of `action-order` that were left out of a stored config.
UNSTATED = {
    "shared_ode": {"activation": "relu", "learning_rate": 6e-3, "width": 64},
    "activation": None,
    "learning_rate": None,
}
NEW_VIEWS = (
    *("v_splits", "kept_runs", "marked_runs", "later_runs", "rivals", "run_variants"),
    *("distinct_results", "left_out"),
)
POSSIBLY_SEEN = ", possibly seen in training"


def upgrade() -> None:
    _add_tables_and_columns()
    _add_held_curves_and_repeats()
    _add_uploads()
    _make_views()
    _mark_what_may_have_been_seen()
    _state_every_setting()
    _fingerprint_without_case()
    _date_edits()
    _name_code()
    _run("UPDATE runs SET precedence = NULL WHERE precedence < 0")  # their endings are unknown
    _give_finished_runs_their_curves_back()


def _revision(name: str) -> Any:
    return op.get_context().script.get_revision(name).module  # type: ignore[union-attr]


def _add_tables_and_columns() -> None:
    text = _revision(down_revision).TEXT
    for table, name, kind in (
        ("runs", "evaluates", text),
        ("runs", "training", text),
        ("runs", "code", text),
        ("runs", "source", text),
        ("runs", "binned_at", sa.Double),
        ("runs", "binned_by", text),
        ("budgets", "samples", sa.BigInteger),
        ("budgets", "readout_supervision", text),
        ("budgets", "readout_parameters", sa.BigInteger),
        ("budgets", "readout_reduction", text),
        ("budgets", "results_hash", text),
        ("budgets", "planner", text),
        ("budgets", "candidates", sa.BigInteger),
        ("budgets", "rounds", sa.BigInteger),
        ("budgets", "model_calls", sa.BigInteger),
    ):
        op.add_column(table, sa.Column(name, kind))
    for name, columns in (("evaluates", ["evaluates"]), ("data", ["dataset_fingerprint", "seed"])):
        some = sa.text(f"{columns[0]} IS NOT NULL")
        op.create_index(
            f"ix_runs_{name}", "runs", columns, sqlite_where=some, postgresql_where=some
        )
    names = ("fingerprint", "unit", "split", "chosen_by")
    op.create_table(
        "splits",
        *(sa.Column(name, text, nullable=False) for name in names),
        sa.PrimaryKeyConstraint(*names[:2], name="pk_splits"),
    )


def _add_held_curves_and_repeats() -> None:
    text = _revision(down_revision).TEXT
    op.add_column(
        "curves", sa.Column("held", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("curves", sa.Column("first_repeat", sa.BigInteger))
    op.drop_index("ix_curves_identity")
    op.create_index("ix_curves_identity", "curves", ["run", "method", "name", "held"], unique=True)
    key = {"run": sa.BigInteger().with_variant(sa.Integer, "sqlite"), "method": text, "name": text}
    key |= {"attempt": sa.Integer, "logged_at": sa.Double, "step": sa.BigInteger}
    op.create_table(
        "repeated_points",
        *(sa.Column(name, kind, nullable=False) for name, kind in key.items()),
        sa.Column("value", sa.Double),
        sa.Column("nonfinite", text),
        sa.Column("reason", text, nullable=False),
        sa.PrimaryKeyConstraint(*key, name="pk_repeated_points"),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], name="fk_repeated_points_run"),
        sa.CheckConstraint(
            "(value IS NULL) <> (nonfinite IS NULL)", name=op.f("ck_repeated_points_value_or_kind")
        ),
    )
    if op.get_bind().dialect.name == "postgresql":
        _revision("0002")._grant_alike("params", "repeated_points")


def _add_uploads() -> None:
    text = _revision(down_revision).TEXT
    op.add_column("blobs", sa.Column("held_until", sa.Double))
    op.create_table(
        "uploads",
        sa.Column("upload", text, nullable=False),
        sa.Column("sha256", text),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("head", text, nullable=False),
        sa.Column("held_until", sa.Double, nullable=False),
        sa.Column("store", text),
        sa.Column("owner", text),
        sa.PrimaryKeyConstraint("upload", name="pk_uploads"),
        sa.UniqueConstraint("sha256", name="uq_uploads_sha256"),
        sa.ForeignKeyConstraint(["sha256"], ["blobs.sha256"], name="fk_uploads_sha256"),
    )
    op.create_table(
        "upload_chunks",
        sa.Column("upload", text, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("upload", "position", name="pk_upload_chunks"),
        sa.ForeignKeyConstraint(["upload"], ["uploads.upload"], name="fk_upload_chunks_upload"),
    )
    op.create_table(
        "file_store",
        sa.Column("url", text, nullable=False),
        sa.PrimaryKeyConstraint("url", name="pk_file_store"),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Weights do not compress, and trying takes time.
        op.execute("ALTER TABLE upload_chunks ALTER data SET STORAGE EXTERNAL")
        for table in ("uploads", "upload_chunks", "file_store"):
            _revision("0002")._grant_alike("params", table)


def _make_views() -> None:
    """PostgreSQL replaces a view in place, and so keeps its grants and users' views on it."""
    dialect = op.get_bind().dialect.name
    braces = _revision(down_revision).EXPRESSIONS[dialect]
    source = Path(__file__).with_name("0004_views.sql").read_text("utf-8")
    for piece in re.sub(r"{(\w+) ?(.*?)}", lambda m: braces[m[1]].format(m[2]), source).split(
        ";\n"
    ):
        view = re.search(r"CREATE VIEW (\w+) (.*)", piece, re.S)
        if view and ("-- Only on" not in piece or f"-- Only on {dialect}" in piece):
            if dialect == "sqlite":
                op.execute(f"DROP VIEW IF EXISTS {view[1]}")
            op.execute(view[0] if dialect == "sqlite" else f"CREATE OR REPLACE {view[0][7:]}")
    if dialect == "postgresql":
        _revision("0002")._grant_alike("params", "splits")
        _revision("0002")._grant_alike("v_params", ", ".join(NEW_VIEWS))


def _mark_what_may_have_been_seen() -> None:
    """A model that came trained was scored on a split that worldlab drew from its dataset."""
    found = _run("SELECT id, config, requires FROM runs WHERE NOT tracked AND dataset IS NOT NULL")
    for run, config, requires in found.all():
        if not json.loads(requires).get("stored_dataset"):
            continue
        if not isinstance(model := json.loads(config).get("model"), dict):
            continue
        from_the_hub = model["object"] == "worldlab:HuggingFaceEncoder"
        if (model["train"] or from_the_hub) and not model["checkpoint"]:
            continue
        name = model["name"] or model["object"].replace(":", ".").rpartition(".")[2]
        for table in ("results", "unit_results"):
            _run(
                f"UPDATE {table} SET population = population || :mark WHERE run = :run "
                "AND (method = :name OR substr(method, 1, :size) = :part)",
                mark=POSSIBLY_SEEN,
                run=run,
                name=name,
                size=len(name) + 1,
                part=f"{name}/",
            )


def _state_every_setting() -> None:
    """A queued or reproduced run must keep its settings when the defaults change."""
    found = _run("SELECT id, config FROM runs WHERE experiment IN ('action-order', 'fusion')")
    for run, text in found.all():
        config = json.loads(text)
        executor = config.get("executor", config)
        if not isinstance(executor, dict) or "system" not in executor:  # in a user's own world
            continue
        before = _flat(config)
        executor |= UNSTATED | executor
        if "executor" in config:
            has_ode = "shared-ode" in executor["methods"]
            config.setdefault("frozen", "shared-ode" if has_ode else "shared-step")
        added = {name: value for name, value in _flat(config).items() if name not in before}
        _run("UPDATE runs SET config = :config WHERE id = :run", config=_json(config), run=run)
        for name, value in added.items():
            _run(
                "INSERT INTO params (run, name, value_text, value_number) "
                "VALUES (:run, :name, :text, :number)",
                run=run,
                name=name,
                text=None if value is None else str(value),
                number=float(value) if isinstance(value, int | float) else None,
            )


def _fingerprint_without_case() -> None:
    """Every sensor dataset's fingerprint passes over the letter case of its features."""
    stored = _run("SELECT DISTINCT sha256, fingerprint, shape FROM datasets")
    content = "SELECT data FROM blob_chunks WHERE sha256 = :sha256 ORDER BY position"
    for sha256, old, shape in stored.all():
        if json.loads(shape).get("kind") == "episodes":
            continue
        data = b"".join(_run(content, sha256=sha256).scalars())
        # A damaged one is left for `db check` to report.
        if _digest(data) == sha256 and (new := _fingerprint(data)) != old:
            for table, key in (("datasets", "fingerprint"), ("runs", "dataset_fingerprint")):
                _run(f"UPDATE {table} SET {key} = :new WHERE {key} = :old", new=new, old=old)


def _fingerprint(data: bytes) -> str:
    import safetensors.numpy  # only now, since a script that makes a database needs no NumPy

    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    labels = json.loads(header["__metadata__"]["labels"])
    labels.pop("caseless", None)
    labels["features"] = {s: [n.casefold() for n in f] for s, f in labels["features"].items()}
    arrays = safetensors.numpy.load(data)
    values = {name: _digest(array.astype("<f8").tobytes()) for name, array in arrays.items()}
    return _digest(_json([labels, values]).encode())


def _date_edits() -> None:
    """Schema 0002 gave edits no time. They were made by the end of the last attempt that it knew.

    So in a merge they still follow the copy that has gone further. What was imported stays
    undated, since that is how the next import knows it.
    """
    moment = """(SELECT coalesce(
        (SELECT min(coalesce(a.finished_at, a.started_at)) FROM attempts a WHERE a.run = r.id),
        r.finished_at, r.started_at) FROM runs r WHERE r.id = {})"""
    imported = " OR ".join(f"worker_id LIKE '{s}-%'" for s in ("mlflow", "tensorboard", "table"))
    scripts = f"(SELECT id FROM runs WHERE tracked AND NOT ({imported}))"
    for table in ("tags", "budgets", "artifacts"):
        at = moment.format(f"{table}.run")
        _run(f"UPDATE {table} SET set_at = {at} WHERE set_at IS NULL AND run IN {scripts}")
    _run(
        f"UPDATE runs SET notes_at = {moment.format('runs.id')} "
        f"WHERE notes IS NOT NULL AND notes_at IS NULL AND id IN {scripts}"
    )


def _name_code() -> None:
    """Of a script's code there is its commit and its patch, and of an experiment's its digest."""
    found = _run(
        "SELECT r.id, r.tracked, r.git_commit, r.git_dirty, a.sha256, r.versions FROM runs r "
        "LEFT JOIN artifacts a ON a.run = r.id AND a.name = 'uncommitted.patch' "
        "WHERE (r.tracked AND r.git_commit IS NOT NULL) OR r.versions LIKE '%experiment code%'"
    )
    named = []
    for run, tracked, commit, dirty, patch, versions in found.all():
        if tracked:
            code = commit[:8] + (f"+{(patch or 'edits')[:8]}" if dirty else "")
        else:
            code = json.loads(versions)["experiment code"][:8]
        named.append({"run": run, "code": code})
    if named:
        op.get_bind().execute(sa.text("UPDATE runs SET code = :code WHERE id = :run"), named)


def _give_finished_runs_their_curves_back() -> None:
    """Schema 0003 let an unfinished attempt rewrite a curve, and kept its old ends in `settled`."""
    found = _run("""SELECT c.id, c.run, c.method, c.name, c.attempt, c.first_step, c.settled
        FROM curves c JOIN runs r ON r.id = c.run
        WHERE c.settled IS NOT NULL AND r.precedence IS NOT NULL""")
    for curve in map(dict, found.mappings().all()):
        if ends := json.loads(curve["settled"]):
            _part_curve(curve, ends)
        else:
            _run("UPDATE curves SET held = TRUE WHERE id = :id", **curve)
        summary = json.loads(_run("SELECT summary FROM runs WHERE id = :run", **curve).scalar())
        name = _revision("0002")._name(*filter(None, [curve["name"], curve["method"]]))
        for kind in ("last", "min", "max"):
            score = {"run": curve["run"], "name": f"{kind}({name})"}
            _run("DELETE FROM scores WHERE run = :run AND name = :name", **score)
            summary.pop(score["name"], None)
            if ends:
                summary[score["name"]] = value = ends[kind]
                number = None if value != value else value
                _run("INSERT INTO scores VALUES (:run, :name, :number)", **score, number=number)
        _run("UPDATE runs SET summary = :text WHERE id = :run", **curve, text=json.dumps(summary))
    op.drop_column("curves", "settled")


def _part_curve(curve: dict[str, Any], ends: dict[str, Any]) -> None:
    """Hold back what was logged since the run finished, and bring back what that displaced."""
    own = "run = :run AND method = :method AND name = :name"
    succeeded = (
        "SELECT max(number) FROM attempts WHERE run = :run AND worked AND status = 'succeeded'"
    )
    finished = _run(succeeded, **curve).scalar() or 1
    # Abandoned points bear the number of the last attempt that had logged to their curve.
    at_end = f"SELECT attempt, value, nonfinite FROM abandoned_points WHERE {own} AND step = :end"
    had_the_end = [
        attempt
        for attempt, value, kind in _run(at_end, **curve, end=ends["last_step"])
        if (kind or repr(value)) == repr(float(ends["last"]))
    ]
    first = min(had_the_end, key=lambda a: (a > finished, abs(a - finished)), default=None)
    cut, displaced = ends["last_step"] + 1, []
    part = f"FROM abandoned_points WHERE {own} AND attempt = :number AND step < :cut"
    for number in range(first or curve["attempt"], curve["attempt"]):
        displaced.append(which := curve | {"number": number, "cut": cut})
        cut = _run(f"SELECT coalesce(min(step), :cut) {part}", **which).scalar()
    new = """INSERT INTO curves (run, method, name, attempt, first_step, held)
        VALUES (:run, :method, :name, :attempt, :first_step, TRUE) RETURNING id"""
    moved = {"held": _run(new, **curve).scalar(), "cut": min(cut, curve["first_step"])}
    _run(
        "UPDATE curve_points SET curve = :held WHERE curve = :id AND step >= :cut", **curve, **moved
    )
    columns = "step, value, nonfinite, logged_at"
    for which in displaced:
        _run(f"INSERT INTO curve_points (curve, {columns}) SELECT :id, {columns} {part}", **which)
        _run(f"DELETE {part}", **which)
    as_it_was = "UPDATE curves SET attempt = :finished, first_step = NULL, outline = NULL"
    _run(f"{as_it_was} WHERE id = :id", **curve, finished=finished)


def _run(statement: str, **values: Any) -> Any:
    return op.get_bind().execute(sa.text(statement), values)


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
