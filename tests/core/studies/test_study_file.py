from pathlib import Path

import pytest

from worldlab import InputError
from worldlab.core.basics.text import read_toml
from worldlab.core.studies.plan import plan_study
from worldlab.core.studies.study_file import load_study

HEAD = 'experiment = "sensor-consistency"\n'


def from_file(text, encoding="utf-8", **options):
    Path("s.toml").write_bytes(text.encode(encoding))
    return load_study("s.toml", **options)


def hashes(study):
    return [plan.config_hash for plan in plan_study(study, pytest.fail)]


def test_a_sweep_is_a_grid_over_preset_and_config():
    study = from_file(
        HEAD + 'preset = "quick"\n[config]\nrank = 4\n'
        "[sweep]\nwidth = [8, 9]\nsynthetic.shared = [0, 1]\n"
    )
    assert (study.name, list(study.seeds)) == ("s", [0, 1, 2])
    assert {(c.rank, c.resamples) for c in study.configs} == {(4, 500)}
    assert [(c.width, c.synthetic.shared) for c in study.configs] == [
        (8, 0),
        (8, 1),
        (9, 0),
        (9, 1),
    ]


def test_arguments_override_the_file_and_its_sweep():
    study = from_file(
        HEAD + "seeds = [1]\n[sweep]\nrank = [2, 3]\n", settings=["rank=5"], seeds=[7], name="n"
    )
    assert ([c.rank for c in study.configs], study.seeds, study.name) == ([5], [7], "n")


@pytest.mark.parametrize("text", ["007", "101", "1e3", "true", "2026-01-01", "a b"])
def test_bare_text_stays_as_typed_where_the_field_is_text(text):
    assert load_study("sensor-consistency", settings=[f"dataset={text}"]).configs[0].dataset == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_study_saved_on_windows_reads_the_same(encoding):
    assert from_file(f'name = "café"\n{HEAD}'.replace("\n", "\r\n"), encoding).name == "café"


def test_the_hash_ignores_spelling_and_follows_meaning():
    plain = hashes(from_file(HEAD))
    spelt = '[config]\nsensors = ["audio", "accel"]\nrank = 6\nfit_repeats = [0]\n'
    assert hashes(from_file(HEAD + spelt)) == plain
    assert hashes(from_file(HEAD + "[config]\nrank = 5")) != plain
    assert len(hashes(from_file(HEAD + "[sweep]\nsynthetic.shared = [1, 1.0]"))) == 1


def test_the_hash_follows_a_users_module_and_what_it_imports():
    Path("mine.py").write_text("from helper import VALUE\n")
    Path("helper.py").write_text("VALUE = 1\n")
    study = load_study("toy", settings=["code=mine:VALUE"])
    before = hashes(study)
    Path("unrelated.py").write_text("")
    assert hashes(study) == before
    Path("helper.py").write_text("VALUE = 2\n")
    assert hashes(study) != before


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('experimnet = "x"', "did you mean 'experiment'"),
        ("", "'experiment' is required"),
        (HEAD + "seeds = [0, 0]", "seed 0 is listed twice"),
        (HEAD + "seeds = [-1]", "from 0 to"),
        (HEAD + "seeds = []", "at least one seed"),
        (HEAD + "[sweep]\nrank = 3", "needs a list"),
        (HEAD + "[config]\nrank = 2.5", "'rank' cannot take 2.5"),
        (HEAD + "[config]\nrank = true", "'rank' cannot take true"),
        (HEAD + "[config]\ndataset = 2026-01-01", "got the date"),
        (HEAD + "[config]\nsynthetic.noise = nan", "finite"),
        (HEAD + "[config]\nsynthetic.shard = 1", "did you mean 'synthetic.shared'"),
        (HEAD + '[config]\nsensors = ["audio"]', "too few items"),
        (HEAD + "[config]\nrank = " + "[" * 30 + "]" * 30, "nested"),
        (HEAD + "[config]\nrank = " + "[" * 5000 + "]" * 5000, "nested"),
        (
            HEAD + f"[sweep]\nrank = {list(range(400))}\nwidth = {list(range(400))}",
            "limit is 100,000",
        ),
        (HEAD + "seeds = ", "not valid TOML"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_mistake_names_the_file_and_the_cause(text, complaint):
    with pytest.raises(InputError, match=rf"^s\.toml.*{complaint}"):
        from_file(text)


def test_valid_toml_is_read_unedited():
    Path("a.toml").write_text('notes = "line one\\nsee results.csv"\nodd = "Ã©"', "utf-8")
    assert read_toml(Path("a.toml")) == {"notes": "line one\nsee results.csv", "odd": "Ã©"}


@pytest.mark.parametrize("path", [r"C:\Users\w.pt", r"runs\best.pt"], ids=["invalid", "valid"])
def test_a_windows_path_in_double_quotes_is_named_as_the_cause(path):
    text = f'experiment = "probe"\n[config.model]\nobject = "a:b"\ncheckpoint = "{path}"'
    with pytest.raises(InputError, match="Windows path in 'single quotes'"):
        from_file(text)
    (config,) = from_file(text.replace('"', "'")).configs
    assert config.model.checkpoint == path.replace("\\", "/")


@pytest.mark.parametrize("named", ["weights/w.npy", "weights"])
def test_the_hash_follows_the_files_that_a_models_arguments_name(named):
    Path("mine.py").write_text("")
    Path("weights").mkdir()
    Path("weights/w.npy").write_text("old")
    study = load_study("probe", settings=["model=mine:Model", f"model.args.path={named}"])
    before = hashes(study)
    Path("weights/train.log").write_text("")
    assert hashes(study) == before
    Path("weights/w.npy").write_text("new")
    assert hashes(study) != before


@pytest.mark.slow
def test_a_model_on_the_hub_is_tied_to_its_commit(monkeypatch, tmp_path):
    pytest.importorskip("transformers")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    study, cached = load_study("probe", settings=["model=hf:lab/net"]), Path("models--lab--net")
    with pytest.raises(InputError, match="Cannot find 'main' of lab/net"):
        hashes(study)
    for commit in ("a" * 40, "b" * 40):
        for name, text in (("refs/main", commit), (f"snapshots/{commit}/config.json", "{}")):
            (tmp_path / cached / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / cached / name).write_text(text)
        (plan,) = plan_study(study, pytest.fail)
        assert plan.config["model"]["args"] == {"model": "lab/net", "revision": commit}
