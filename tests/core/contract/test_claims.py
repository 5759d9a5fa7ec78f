import math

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
