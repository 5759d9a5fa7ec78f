"""Random histories over two databases, held against a simple model of the rules."""

import copy
import itertools
import re
import time
import uuid
import warnings
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from sqlalchemy import text

import worldlab
from worldlab.db import schema, studies
from worldlab.db.admin import deleting, editing
from worldlab.db.admin.merging import merge
from worldlab.db.engine.database import UnavailableError
from worldlab.db.engine.migrate import open_database
from worldlab.db.queue import lifecycle
from worldlab.db.read import lookup, search
from worldlab.runners.tracking.sending import delivery, dispatch
from worldlab.runners.tracking.watching import endings, lifetime

SIDE = st.sampled_from([0, 1])
PICK = st.integers(0, 50)
MEASURES = st.lists(
    st.tuples(st.sampled_from("ab"), st.sampled_from("mn")), unique=True, max_size=2
)
# What one script does: its results, the steps that it logs, and how it ends.
SCRIPT = st.tuples(
    MEASURES,
    st.builds(lambda first, size: range(first, first + size), st.integers(0, 3), st.integers(0, 3)),
    st.sampled_from(["success", "success", "error", "crash", "unseen"]),
    st.booleans(),  # whether the database is away, so that it all stays in the spool
)
NAME, CODE = st.sampled_from([None, None, "gru"]), st.sampled_from(["old", "old", "edited"])
clock = itertools.count(1)


@dataclass
class Run:
    """`scripts` are those that have measured anything; `counted` is None until one succeeds.

    `name` and `archived` come after the time of their last edit.
    """

    seed: int | None
    begun: int
    code: str
    name: tuple
    scripts: set = field(default_factory=set)
    given: dict = field(default_factory=dict)
    counted: dict | None = None
    curve: dict = field(default_factory=dict)
    held: dict = field(default_factory=dict)
    last: int | None = None
    archived: tuple = (0, False)
    binned: bool = False
    unknown: bool = False
    logged: bool = False

    def succeed(self):
        if self.held and (self.logged or not self.falls_short()):
            self.curve = joined(self.curve, self.held)
        self.held = {}
        self.counted, self.unknown = dict(self.given), False
        self.last = self.curve[max(self.curve)] if self.curve else None

    def log(self, steps, value):
        """A finished run's points are held back until it succeeds again."""
        if self.counted is None:
            self.curve = joined(self.curve, dict.fromkeys(steps, value))
        else:
            passed_over = self.falls_short() and steps[0] > max(self.curve)
            self.held = joined({} if passed_over else self.held, dict.fromkeys(steps, value))

    def falls_short(self):
        return self.held and self.curve and max(self.held) <= max(self.curve)


def joined(earlier, later):
    return {step: value for step, value in earlier.items() if step < min(later)} | later


class Lab(RuleBasedStateMachine):
    def __init__(self, places, databases, labs):
        super().__init__()
        self.labs = labs
        self.places, self.databases, self.study = places, databases, uuid.uuid4().hex
        self.models, self.spooled = [{}, {}], [None, None]
        self.kept_aside, self.gone = [[], []], [set(), set()]

    def teardown(self):
        for side, database in enumerate(self.databases):
            self.sync(side)
            with database.write() as connection:  # so that later merges have little to read
                for table in reversed(schema.metadata.sorted_tables):
                    connection.execute(table.delete())

    @rule(side=SIDE, seed=st.sampled_from([0, 0, 1, None]), code=CODE, name=NAME, script=SCRIPT)
    def track(self, side, seed, code, name, script):
        self.sync(side)
        with mock.patch("worldlab.runners.tracking.script.code", return_value=code):
            run = worldlab.track(self.study, seed=seed, name=name, db=self.places[side])
        self.perform(side, run, Run(seed, next(clock), code, (0, name), {next(clock)}), *script)

    @rule(side=SIDE, pick=PICK, script=SCRIPT)
    def resume(self, side, pick, script):
        self.sync(side)
        if run_id := self.pick(side, pick):
            run = worldlab.track(resume=run_id, db=self.places[side])
            self.perform(side, run, copy.deepcopy(self.models[side][run_id]), *script)

    def perform(self, side, run, model, measures, steps, ending, away):
        value = next(clock)
        with self.outage() if away else nullcontext():
            for method, metric in measures:
                if (method, metric) in model.given:
                    with pytest.raises(worldlab.InputError):
                        run.result(metric, value, method=method)
                run.result(metric, value, method=method, replace=(method, metric) in model.given)
                model.given[method, metric] = value
            for step in steps:
                run.log({"x": value}, step)
            if steps:
                model.log(steps, value)
            first = run.id not in self.models[side]
            if first or measures or steps:
                model.scripts.add(value)
                model.unknown, model.logged = ending == "unseen", bool(steps)
                if ending == "success":
                    model.succeed()
            session = run._session
            if ending == "crash":
                session.lease_seconds = -1
                run.tag("dying")
                run.flush()
            elif ending == "unseen":
                run._end(endings.UNSEEN)
            else:
                run.__exit__(None, None if ending == "success" else ValueError(), None)
            if away or ending == "crash":  # its process is gone
                lifetime.forget(session)
                link, session.link = session.link, mock.Mock(location=session.link.location)
                session.link.store.side_effect = OSError
                dispatch.dispatcher_of(link).sessions = []
                with link.turn:
                    session.abandon()
        self.spooled[side] = (run.id, model)
        if not away:
            self.sync(side)

    @contextmanager
    def outage(self):
        with mock.patch.object(delivery.Link, "write", side_effect=UnavailableError("It is away.")):
            yield

    @rule(side=SIDE)
    def sync(self, side):
        done = delivery.sync(self.databases[side].location, 0)
        assert not done.blocked
        assert all(re.search("nothing more of it is stored", each) for each in done.problems)
        if self.spooled[side]:
            run_id, model = self.spooled[side]
            self.spooled[side] = None
            if run_id not in self.gone[side]:
                self.models[side][run_id] = model

    @rule(side=SIDE, pick=PICK, name=NAME)
    def rename(self, side, pick, name):
        self.sync(side)
        if run_id := self.pick(side, pick):
            time.sleep(0.002)  # SQLite's clock counts milliseconds
            self.edit(side, run_id, name=name or "")
            self.models[side][run_id].name = (next(clock), name)

    @rule(side=SIDE)
    def let_in(self, side):
        """To a merge it is more work, and the same work in whichever database it is done."""
        self.sync(side)
        for run_id, run in self.models[side].items():
            if run.unknown and not run.binned:
                self.edit(side, run_id, status="succeeded")
                run.scripts.add(-max(run.scripts))
                run.succeed()

    def edit(self, side, run_id, **changes):
        with self.databases[side].write() as connection:
            ids = lookup.ids_of(connection, [run_id])
            editing.apply(connection, ids, editing.Edit(**changes), "someone")

    @rule(side=SIDE, pick=PICK)
    def delete(self, side, pick):
        """A spool that is still waiting comes later, and its run stays in the bin."""
        late = self.spooled[side] and self.spooled[side][0]
        if run_id := self.pick(side, pick):
            with self.databases[side].write() as connection:
                if run_id == late:  # its script has been silent for too long
                    connection.execute(text("UPDATE runs SET lease_expires_at = 0"))
                    self.spooled[side][1].binned = True
                deleting.delete_runs(connection, [run_id], "someone")
            self.models[side][run_id].binned = True

    @rule(side=SIDE, pick=PICK)
    def restore(self, side, pick):
        self.sync(side)
        if run_id := self.pick(side, pick, binned=True):
            assert self.labs[side].restore(run_id) == [run_id]
            self.models[side][run_id].binned = False

    @rule(side=SIDE, pick=PICK)
    def empty(self, side, pick):
        """A spool that is still waiting comes later, and is dropped."""
        if run_id := self.pick(side, pick, binned=True):
            with self.databases[side].write() as connection:
                assert deleting.empty(connection, [run_id]) == 1
            del self.models[side][run_id]
            self.gone[side].add(run_id)

    @rule(side=SIDE, pick=PICK)
    def archive(self, side, pick):
        self.sync(side)
        if run_id := self.pick(side, pick):
            model = self.models[side][run_id]
            model.archived = (next(clock), not model.archived[1])
            time.sleep(0.002)  # SQLite's clock counts milliseconds
            with self.databases[side].write() as connection:
                ids = lookup.ids_of(connection, [run_id])
                assert lifecycle.archive(connection, ids, archived=model.archived[1]) == 1

    @rule(target_side=SIDE)
    def merge(self, target_side):
        for side in (0, 1):
            self.sync(side)
        source, target = self.databases[1 - target_side], self.databases[target_side]
        merged, conflicts, model = merge(source, target), 0, self.models[target_side]
        self.gone[target_side] |= self.gone[1 - target_side] - set(model)
        for run_id, theirs in self.models[1 - target_side].items():
            ours = model.get(run_id, theirs)
            if run_id in self.gone[target_side] or theirs.binned > ours.binned:
                continue
            kept = theirs if theirs.scripts >= ours.scripts else ours
            if not theirs.scripts <= kept.scripts:
                conflicts += 1
                self.kept_aside[target_side].append(copy.deepcopy(theirs))
            model[run_id] = copy.deepcopy(kept)
            model[run_id].archived = max(ours.archived, theirs.archived)
            model[run_id].name = max(ours.name, theirs.name, key=lambda edit: edit[0])
            model[run_id].binned = ours.binned
        told = [note for note in merged.notes if note.startswith("Conflict")]
        assert len(told) >= conflicts and bool(told) <= any(self.kept_aside)
        again = merge(source, target)
        assert (again.added, again.updated) == (0, 0)

    def pick(self, side, number, binned=False):
        run_ids = [key for key, run in self.models[side].items() if run.binned == binned]
        return run_ids[number % len(run_ids)] if run_ids else None

    def rows(self, side, query):
        with self.databases[side].read() as connection:
            return [tuple(row) for row in connection.execute(text(query))]

    @invariant()
    def each_finished_result_counts_once_unless_a_rerun_has_replaced_it(self):
        for side, model in enumerate(self.models):
            standing, ends = {}, {}
            for run_id, run in sorted(model.items(), key=lambda item: item[1].begun):
                if run.counted is not None and not run.archived[1] and not run.binned:
                    repeat = run_id if run.seed is None else (run.seed, run.name[1], run.code)
                    standing |= {(repeat, *k): (run_id, *k, v) for k, v in run.counted.items()}
                    ends |= {} if run.last is None else {repeat: run.last}
            found = self.rows(side, "SELECT run_id, method, metric, value FROM v_results")
            assert sorted(found) == sorted(standing.values())
            if ends:
                cells = self.labs[side].table(self.study, "last(x)").frame
                assert cells.n.sum() == len(ends)
                assert (cells.n * cells.value).sum() == pytest.approx(sum(ends.values()))

    @invariant()
    def no_seed_is_in_a_cell_twice(self):
        cell = "variant, method, metric, seed"
        twice = f"SELECT {cell} FROM v_results WHERE seed >= 0 GROUP BY {cell} HAVING count(*) > 1"
        assert self.rows(0, twice) == self.rows(1, twice) == []

    @invariant()
    def each_curve_is_the_history_that_led_to_its_end(self):
        for side, model in enumerate(self.models):
            found = self.rows(side, "SELECT run_id, step, value FROM v_curves")
            kept = {key: run for key, run in model.items() if not run.binned}
            expected = [(key, *point) for key, run in kept.items() for point in run.curve.items()]
            assert sorted(row for row in found if row[0] in model) == sorted(expected)

    @invariant()
    def each_run_is_in_sight_or_in_the_bin_until_that_is_emptied(self):
        for side, model in enumerate(self.models):
            with self.databases[side].read() as connection:
                listed = search.values(connection, search.Search(), "run_id")
                binned = [run["run_id"] for run in deleting.in_bin(connection)]
                assert studies.size(connection, [self.study]) == len(listed)
            assert sorted(self.rows(side, "SELECT run_id FROM v_runs")) == [(r,) for r in listed]
            found = dict.fromkeys(listed, False) | dict.fromkeys(binned, True)
            assert not self.gone[side] & set(found)
            assert all(found[run_id] == run.binned for run_id, run in model.items())

    @invariant()
    def the_other_side_of_a_conflict_is_kept(self):
        for side, copies in enumerate(self.kept_aside):
            for run in filter(lambda run: run.counted, copies[-1:]):
                kept = "SELECT method, metric FROM results JOIN runs ON id = run WHERE archived"
                assert set(run.counted) <= set(self.rows(side, kept))


@pytest.mark.slow
def test_no_finished_result_is_lost_doubled_or_changed_unasked(postgres, tmp_path):
    places = [str(tmp_path / "laptop.db"), postgres.new_database()]
    with (
        closing(open_database(places[0], create=True)) as laptop,
        closing(open_database(places[1], create=True)) as server,
        worldlab.open(places[0]) as here,
        worldlab.open(places[1]) as there,
        warnings.catch_warnings(action="ignore"),
    ):
        run_state_machine_as_test(
            lambda: Lab(places, [laptop, server], [here, there]),
            settings=settings(max_examples=30, stateful_step_count=25, report_multiple_bugs=False),
        )
