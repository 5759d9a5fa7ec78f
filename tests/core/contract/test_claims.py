import math
from dataclasses import replace

import pytest

from tests.support.data import result
from worldlab.core.contract.claims import Claim, Evidence, Finding, judge

SMALL = Claim(
    "small", lambda run: Finding(run.value("m", "loss") < 1, {"loss": run.value("m", "loss")})
)


@pytest.mark.parametrize(
    ("losses", "unfinished", "verdict", "evidence"),
    [
        ([0.25, 0.5], 0, "holds", "2 of 2 seeds; loss 0.25 to 0.5"),
        ([0.5, 2], 1, "fails", "1 of 3 seeds; 1 without results; loss 0.5 to 2"),
        ([0.5], 1, "lacks evidence", "1 of 2 seeds; 1 without results; loss 0.5"),
        ([0.5, math.nan], 0, "lacks evidence", "1 of 2 seeds; loss of m is NaN; loss 0.5"),
        ([], 0, "lacks evidence", ""),
    ],
)
def test_a_claim_holds_only_if_every_seed_asked_for_supports_it(
    losses, unfinished, verdict, evidence
):
    judged = judge(SMALL, [Evidence({}, [result(loss)]) for loss in losses], unfinished)
    assert (judged.verdict, judged.evidence) == (verdict, evidence)


@pytest.mark.parametrize(
    "test",
    [lambda run: 1 / 0, lambda run: True, lambda run: Finding(True, {"size": "large"})],
)
def test_a_claim_whose_code_breaks_says_that_it_could_not_be_judged(test):
    judged = judge(Claim("broken", test), [Evidence({}, [result(1)])])
    assert judged.verdict == "lacks evidence"
    assert judged.evidence.startswith("could not be judged: its code raised")


def test_an_oracle_is_marked_in_a_claim_that_names_it_or_rests_on_it():
    seeds = [Evidence({}, [result(0.5)])]
    named = judge(Claim("m is small, unlike m/other", SMALL.test), seeds, oracles={"m", "small"})
    assert named.statement == "m (oracle) is small, unlike m/other"
    assert judge(SMALL, seeds, oracles={"m"}).evidence.endswith("; m is an oracle")


def test_a_control_that_fails_says_that_it_was_meant_to_and_one_that_holds_is_a_finding():
    control = replace(SMALL, control=True)
    found = [judge(control, [Evidence({}, [result(loss)])]).verdict for loss in (2, 0.5)]
    assert found == ["fails as designed", "holds"]


@pytest.mark.parametrize(
    ("updates", "losses", "verdict", "evidence"),
    [
        (1000, [0.5, 0.5], "holds", "2 of 2 seeds"),
        (999, [0.5, 0.5], "too short to judge", "it needs train.updates=1,000; 2 of 2"),
        (999, [2, 2], "too short to judge", "it needs train.updates=1,000; 0 of 2"),
        (1000, [0.5], "too short to judge", "it needs seeds=2; 1 of 1"),
        (1000, [2], "fails", "0 of 1"),
    ],
)
def test_a_published_claim_is_judged_only_on_its_sources_budget(updates, losses, verdict, evidence):
    published = replace(SMALL, budget={"train.updates": 1000, "seeds": 2})
    seeds = [Evidence({"train": {"updates": updates}}, [result(loss)]) for loss in losses]
    judged = judge(published, seeds)
    assert judged.verdict == verdict and judged.evidence.startswith(evidence)
