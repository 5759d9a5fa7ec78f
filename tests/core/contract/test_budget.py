import numpy as np
import pytest

from tests.support.data import result
from worldlab import Artifact, Config, Context, Experiment, Metric
from worldlab.core.basics.errors import BudgetError, ExperimentError
from worldlab.core.contract.budget import Channels
from worldlab.core.contract.execution import execute


@pytest.fixture
def channels():
    held = Channels()
    held.add("seen", {"train": np.zeros(3), "test": np.ones(3)})
    held.add("truth", {"train": np.zeros(3), "test": np.ones(3)}, privileged=True)
    return held


def test_supervision_is_withheld_at_test_time_and_makes_no_oracle(channels):
    data = channels.grant("m", reads=["seen"], supervision=["truth"])
    assert set(data["train"]) == {"seen", "truth"}
    with pytest.raises(BudgetError, match=r"'m' reached for 'truth' on the test split.*only: seen"):
        data["test"].get("truth")
    assert not channels.budgets["m"].oracle


def test_reading_a_privileged_channel_makes_an_oracle_for_good(channels):
    channels.grant("m", reads=["truth"])
    channels.grant("m", reads=["seen"])
    assert channels.budgets["m"].oracle
    assert channels.budgets["m"].reads == {"seen", "truth"}


def test_one_method_cannot_alter_what_another_is_handed(channels):
    channels.grant("vandal", reads=["seen"])["test"]["seen"][:] = 9
    assert channels.grant("m", reads=["seen"])["test"]["seen"].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("records", "complaint"),
    [
        ([], "without a result"),
        ([result(1), result(2)], "twice"),
        ([result(1, metric="los")], "did you mean 'loss'"),
        ([result(1, method="stranger")], "no budget"),
        ([result(1, axis="horizon")], "go together"),
        ([result(1, level=2)], "go together"),
        ([Artifact("a", "text")], "must be bytes"),
        ([0.5], "Expected a Result"),
    ],
)
def test_records_that_break_the_contract_fail_the_run(records, complaint):
    def run(config, context):
        context.channels.grant("m")
        return records

    experiment = Experiment(
        name="e", question="", config=Config, run=run, metrics=[Metric("loss", "")]
    )
    with pytest.raises(ExperimentError, match=complaint):
        execute(experiment, Config(), Context(0))
