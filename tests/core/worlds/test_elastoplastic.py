import csv

import numpy as np
import pytest

from worldlab.core.replications.spring.config import OrderConfig
from worldlab.core.replications.spring.population import Population
from worldlab.core.worlds.elastoplastic import System, rms, sensitivity
from worldlab.core.worlds.elastoplastic_sensors import Sensors, free_decay, hysteresis

SYSTEM = System()


def test_the_simulator_matches_the_reference_values(test_data):
    rows = list(
        csv.DictReader((test_data / "elastoplastic-reference.csv").read_text().splitlines())
    )
    assert len(rows) == 36
    for row in rows:
        entity = np.array([[float(row[key]) for key in ("k", "c", "yield_force")]])
        step = 6 * len(row["program"]) + round(float(row["seconds_after"]) / 0.2)
        wanted = [float(row[key]) for key in ("x", "v", "slider")]
        assert SYSTEM.simulate(entity, row["program"])[0][0, step] == pytest.approx(
            wanted, abs=1e-6
        )


def test_the_error_halves_with_the_step():
    def run(step):
        return System(integrator_step_s=step).simulate(SYSTEM.entities(), "AB")[0]

    finest = run(0.005 / 32)
    errors = np.array([rms(run(step) - finest) for step in (0.01, 0.005, 0.0025)])
    assert errors[:-1] / errors[1:] == pytest.approx(2, abs=0.15)


def test_free_decay_follows_the_damped_oscillator():
    k, c, t = 6.0, 1.5, 0.1 * np.arange(1, 25)
    omega = np.sqrt(k - c**2 / 4)
    exact = 0.05 * np.exp(-c * t / 2) * (np.cos(omega * t) + c / (2 * omega) * np.sin(omega * t))
    found = free_decay(np.array([[k, c, 1.0]]), Sensors(), System(integrator_step_s=1e-4))
    assert found[0] == pytest.approx(exact, abs=1e-5)


def test_hysteresis_worked_by_hand():
    # x = 0, 1, 0, -1, 0: the slider is left at 0.5, then at -0.5.
    found = hysteresis(np.array([[2.0, 1.0, 1.0]]), Sensors(samples=5, period=4, amplitude=1.0))
    assert found[0] == pytest.approx([0, 1, -1, -1, 1])


def test_each_sensor_is_exactly_blind_to_one_parameter_alone():
    entities = SYSTEM.entities()
    records = {
        "yield_force": free_decay(entities, Sensors(), SYSTEM),
        "c": hysteresis(entities, Sensors()),
    }
    for blind, record in records.items():
        assert [name for name, change in sensitivity(record, 5).items() if change == 0] == [blind]
        assert len(np.unique(record, axis=0)) == 25


def test_the_default_world_has_the_protocols_split_and_sensitivities():
    world = Population(OrderConfig())
    assert (
        np.concatenate(list(world.split.values())).tolist()
        == np.random.default_rng(0).permutation(125).tolist()
    )
    assert [len(each) for each in world.split.values()] == [75, 25, 25]
    assert world.entities[1] == pytest.approx([3, 1.2, 1.1])
    tested = world.responses(["AB", "BA"])
    assert rms(tested[:, 0] - tested[:, 1]) == pytest.approx(0.446, abs=1e-3)
    assert list(sensitivity(tested, 5).values()) == pytest.approx([0.080, 0.038, 0.072], abs=1e-3)
    assert world.coordinates[world.split["fit"]].std(axis=0) == pytest.approx(1)


def test_programs_of_different_lengths_come_out_together_as_each_does_alone():
    programs, entities = ("A", "ARRB", "BA"), SYSTEM.entities()[::20]
    for program, states in zip(programs, SYSTEM.simulate(entities, *programs), strict=True):
        assert np.array_equal(states, SYSTEM.simulate(entities, program)[0])
