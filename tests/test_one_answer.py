"""Every way of reading a study gives the same n, mean and spread, and they are the right ones."""

import itertools
import json
import math
import random
import re
import statistics

import pytest

import worldlab
from tests.support.app import Page
from tests.support.data import ask
from tests.support.tracking import track

CONFIGS = [{"lr": 1}, {"lr": 1.0}, {"lr": "1"}, {"lr": None}, {"lr": ""}, {"lr": 0.5}]
FATES = ["plain"] * 4 + ["failed", "archived", "superseded", "diverged", "other denominator"]


def build(study, rng, cli):
    """Store a random study. Gives the values that count, by (config, metric, denominator)."""
    expected, failed = {}, {}
    # Every study has 1 beside 1.0 and meets every fate; the rest is by chance.
    configs = [*CONFIGS[:2], *rng.sample(CONFIGS[2:], 2)]
    places = list(itertools.product(configs, range(4)))
    fates = [*set(FATES), *rng.choices(FATES, k=len(places) - len(set(FATES)))]
    for (config, seed), fate in zip(places, rng.sample(sorted(fates), len(fates)), strict=True):

        def run(value, fate=fate, config=config, seed=seed, **how):
            about = {"denominator": "b" if fate == "other denominator" else "a", "better": "lower"}
            about["options"] = {"tags": {"config": json.dumps(config["lr"])}}
            curves = {"err": [9.0, value]}
            return track(
                study, config, seed, results={"loss": value}, curves=curves, **about, **how
            )

        name, value = json.dumps(config["lr"]), rng.uniform(1, 9)
        if fate == "failed":
            run(value, status="failed")
            failed[name] = failed.get(name, 0) + 1
            continue
        if fate == "archived":
            cli("archive", run(value))
            continue
        if fate == "superseded":
            run(1000.0)
        if fate == "diverged":
            value = rng.choice([math.nan, math.inf])
        run(value)
        denominator = "b" if fate == "other denominator" else "a"
        expected.setdefault((name, "loss", denominator), []).append(value)
        expected.setdefault((name, "last(err)", ""), []).append(value)
    return expected, failed


def figures(values):
    """n, mean and standard deviation, by exact arithmetic."""
    if not all(map(math.isfinite, values)):
        return len(values), None, None
    return len(values), statistics.mean(values), statistics.stdev(values) if values[1:] else None


def in_order(triples, digits):
    def rounded(value):
        return -1 if value is None or math.isnan(value) else float(f"{value:.{digits}g}")

    return sorted((n, rounded(mean), rounded(spread)) for n, mean, spread in triples)


def from_text(cells):
    """n, mean and spread of each summary in cells such as '1.25 ± 0.35 (n=2); 7 (n=1)'."""
    found = re.findall(r"(diverged|[\d.e+-]+)(?: ± ([\d.e+-]+))? \(n=(\d+)", "; ".join(cells))
    return [
        (int(n), None if mean == "diverged" else float(mean), float(spread) if spread else None)
        for mean, spread, n in found
    ]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.both_databases
@pytest.mark.slow
def test_views_tables_and_pages_agree_on_a_random_study(cli, db, seed):
    expected, failed = build("s", random.Random(seed), cli)
    lab = worldlab.open()
    tagged = "SELECT config_hash, value FROM v_runs JOIN v_tags USING (run_id)"
    names = dict(ask(db, tagged))

    columns = "config_hash, denominator, n_seeds, mean, std, n_failed"
    view = {(names[r[0]], r[1]): r[2:] for r in ask(db, f"SELECT {columns} FROM v_seed_summary")}
    assert view == {
        (name, denominator): pytest.approx((*figures(values), failed.get(name, 0)))
        for (name, metric, denominator), values in expected.items()
        if metric == "loss"
    }

    groups = Page("runs?study=s&group=true&column=loss&column=last(err)").table("rows")
    for metric in ("loss", "last(err)"):
        wanted = {key: figures(values) for key, values in expected.items() if key[1] == metric}
        frame = lab.table("s", metric, rows="config", spread="sd").frame.fillna(-1)
        short = {key[:8]: name for key, name in names.items()}
        assert {
            (short[row.config], metric, row.denominator): (
                row.n,
                row.value,
                row.spread,
                row.n_failed,
            )
            for row in frame.itertuples()
        } == {
            key: pytest.approx((*(-1 if x is None else x for x in each), failed.get(key[0], 0)))
            for key, each in wanted.items()
        }

        printed = cli("table", "s", "--metric", metric, "--spread=sd", "--format=json").out
        rows = json.loads(printed)
        found = [(row["n"], row["value"], row["spread"]) for row in rows]
        assert in_order(found, 10) == in_order(wanted.values(), 10)
        assert len({(str(row["lr"]), row["denominator"]) for row in rows}) == len(wanted)

        shown = [
            (n, m and float(f"{m:.3g}"), s and float(f"{s:.2g}")) for n, m, s in wanted.values()
        ]
        cells = groups[f"score.{metric}"].dropna()
        assert in_order(from_text(cells), 2) == in_order(shown, 2)

        measure = "loss · test" if metric == "loss" else metric
        page = Page(f"compare?study=s&metric={measure}")
        table = page.download("comparison.csv")
        assert table == cli("table", "s", "--metric", metric, "--format=csv").out
        _, (marks, *means) = page.chart("seeds")
        bars = means[0] if means and "seed" in marks else marks
        finite = sorted(mean for _, mean, _ in wanted.values() if mean is not None)
        assert sorted(bars["value"]) == pytest.approx(finite)
        assert bars["label"].is_unique

    page = Page("runs?study=s&group=true&sort=loss")
    means = [from_text([cell]) for cell in page.table("rows")["score.loss"].fillna("")]
    order = [each[0][1] if len(each) == 1 and each[0][1] else math.inf for each in means]
    assert order == sorted(order)
