import numpy as np
import pytest
from scipy import signal

from tests.support.haptic import uneven_times
from worldlab import InputError
from worldlab.core.datasets import spectra
from worldlab.core.datasets.readers.cluster_haptic import Features

ACCEL, AUDIO = Features().accel, Features().audio


def tone(times, hertz, amplitude=0.1):
    return 1 + amplitude * np.sin(2 * np.pi * hertz * times + 1)[None]


@pytest.mark.parametrize("seed", range(3))
def test_a_tone_lands_in_its_band_at_its_level_under_uneven_sampling(seed):
    times = uneven_times(1.8, np.random.default_rng(seed))
    assert len(times) / times[-1] == pytest.approx(8640, rel=0.02) and 0 in np.diff(times)
    for band, hertz in enumerate(ACCEL.centres):
        (found,) = spectra.of_timed(times, tone(times, hertz), ACCEL)
        assert found.argmax() == band
        assert found[band] == pytest.approx(10 * np.log10(0.1**2 / 2), abs=0.5)


def test_nothing_above_the_bands_folds_into_them_and_the_opening_shock_is_left_out():
    times = np.cumsum(np.random.default_rng(0).uniform(0.9, 1.1, 16_000)) / 8640
    samples = tone(times, 4000, 1) + 100 * (times < 0.45) * np.sin(900 * times)
    assert spectra.of_timed(times, samples, ACCEL).max() < -30


def test_band_powers_of_quiet_noise_are_those_of_scipys_periodogram():
    samples = 2e-4 * np.random.default_rng(0).normal(size=(1, 32_768))
    hertz, density = signal.periodogram(samples[0], 44_100, "hann")
    below = np.interp(AUDIO.edges, hertz + hertz[1] / 2, np.cumsum(density) * hertz[1])
    expected = 10 * np.log10(np.diff(below))
    assert spectra.of_even(samples, 44_100, AUDIO)[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("times", "complaint"),
    [
        (np.arange(4000) / 8000, "lasts 0.5 s"),
        (np.arange(2000) / 1000, "cannot show 2,000 Hz"),
        (np.r_[0:8000, 9000:16_000] / 8000, "gap of 0.125 s"),
    ],
)
def test_a_recording_that_cannot_give_the_bands_is_refused(times, complaint):
    with pytest.raises(InputError, match=complaint):
        spectra.of_timed(times, tone(times, 100), ACCEL)
