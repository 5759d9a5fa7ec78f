from concurrent.futures import ThreadPoolExecutor

from tests.support.data import ask, plan
from worldlab.db.queue import lifecycle
from worldlab.db.queue.submit import submit

EXPIRED = -1


def transact(database, action, *arguments, **options):
    with database.write() as connection:
        return action(connection, *arguments, **options)


def together(count, work):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def test_one_grid_submitted_several_times_at_once_makes_no_extra_runs(database, db):
    spellings = [plan(a=1, b=2), plan(b=2, a=1)]
    made = together(8, lambda i: transact(database, submit, "s", [spellings[i % 2]], [0, 1, 2]))
    assert sorted(len(each.queued) for each in made) == [0] * 7 + [3]
    assert ask(db, "SELECT count(*) FROM v_runs") == [(3,)]


def test_a_failed_run_is_not_reused_and_force_reuses_nothing(database):
    transact(database, submit, "s", [plan()], [0, 1])
    transact(database, lifecycle.end, transact(database, lifecycle.claim, 60), "failed")
    again = transact(database, submit, "s", [plan()], [0, 1])
    assert (len(again.queued), len(again.reused)) == (1, 1)
    assert len(transact(database, submit, "s", [plan()], [0, 1], force=True).queued) == 2


def test_each_run_is_claimed_once(database):
    transact(database, submit, "s", [plan()], range(40))
    claimed = together(
        8, lambda _: list(iter(lambda: transact(database, lifecycle.claim, 60), None))
    )
    assert sorted(attempt.seed for attempts in claimed for attempt in attempts) == list(range(40))


def test_eight_workers_that_find_one_expired_run_retry_it_once(database, db):
    transact(database, submit, "s", [plan()], [0, 1])
    transact(database, lifecycle.claim, EXPIRED)
    transact(database, lifecycle.claim, 60)
    together(8, lambda _: transact(database, lifecycle.recover, 0))
    assert ask(db, "SELECT status, losses FROM runs ORDER BY id") == [("queued", 1), ("running", 0)]


def test_a_late_worker_cannot_touch_a_retried_run(database, db):
    transact(database, submit, "s", [plan()], [0])
    late = transact(database, lifecycle.claim, EXPIRED)
    transact(database, lifecycle.recover, 0)
    current = transact(database, lifecycle.claim, 60)
    assert not transact(database, lifecycle.renew, late, 60, 0)
    assert not transact(database, lifecycle.end, late, "failed")
    assert transact(database, lifecycle.end, current, "succeeded")
    assert ask(db, "SELECT status, attempts, error FROM v_runs") == [("succeeded", 2, None)]


def test_losses_are_capped_and_hand_backs_are_not(database, db):
    transact(database, submit, "s", [plan()], [0])
    for _ in range(5):
        transact(database, lifecycle.hand_back, transact(database, lifecycle.claim, 60))
    while transact(database, lifecycle.claim, EXPIRED):
        transact(database, lifecycle.recover, 0)
    assert ask(db, "SELECT status, attempts FROM v_runs") == [("lost", 5 + lifecycle.MAX_LOSSES)]
