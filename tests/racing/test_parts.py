import contextlib
import dataclasses
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub.utils import tqdm as download_bar
from hypothesis import given
from hypothesis import strategies as st

from mscl_jax import Config, UserError
from mscl_jax.commands.race_console import RaceConsole
from mscl_jax.config.loading import configure
from mscl_jax.config.methods import Fitting, resolve_method
from mscl_jax.core import deadline, devices
from mscl_jax.data.config import DataConfig
from mscl_jax.data.examples import Example, Examples
from mscl_jax.data.splits import make_splits
from mscl_jax.fitting import frozen_encoder
from mscl_jax.fitting.fitters import FITTERS
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.speeds import Speed
from mscl_jax.networks.tasks.single_label import SingleLabel
from mscl_jax.racing import candidates, portfolio, race
from mscl_jax.racing.budgeting import Budgeting
from mscl_jax.racing.choosing import Judge, Mix
from mscl_jax.racing.clock import Clock
from mscl_jax.racing.entries import Entry
from mscl_jax.racing.folds import Sources
from mscl_jax.racing.remarks import remarks
from mscl_jax.racing.request import RaceRequest, parse_budget
from tests import helpers


def sources_of(rows):
    splits = make_splits(Examples.of(Example(*row) for row in rows), DataConfig())
    return Sources.of(splits, SingleLabel.of(splits.task))


def numbered(domains, each, labels="ab"):
    return [
        (f"{d} {n}", labels[n % len(labels)], f"d{d}") for d in range(domains) for n in range(each)
    ]


@pytest.mark.parametrize(
    ("words", "seconds"), [("90s", 90), ("20m", 1200), ("1h30m", 5400), ("2.5 min", 150), (45, 45)]
)
def test_budgets_are_read(words, seconds):
    assert parse_budget(words) == seconds


@pytest.mark.parametrize(
    "words", ["20", "", "-5m", "2ms", "soon", "1s", float("nan"), float("inf")]
)
def test_unclear_budgets_are_refused(words):
    with pytest.raises(UserError, match="budget"):
        parse_budget(words)


@given(st.integers(2, 30), st.integers(12, 40))
def test_no_domain_is_in_two_folds_and_every_start_of_the_rows_is_fair(domains, each):
    sources = sources_of(numbered(domains, each))
    assert len(set(zip(sources.rows.domains, sources.folds, strict=True))) == domains
    assert sources.fold_count == (domains if domains <= 4 else 3)
    assert np.ptp(np.bincount(sources.folds)) <= each and len(sources.rows) == domains * each
    half = sources.rows[np.arange(len(sources.rows) // 2)]
    assert all(abs(len(rows) - each / 2) <= 4 for rows in half.domain_rows().values())


@given(st.integers(8, 40), st.integers(300, 3000))
def test_a_rare_label_comes_early_and_counts_only_for_its_share(rarity, count):
    sources = sources_of(numbered(3, 1000, "b" + "a" * rarity))
    early, everything = np.arange(count), np.arange(3000)
    is_rare, share = sources.judged.labels == "b", np.mean(sources.rows.labels == "b")
    assert is_rare[early].sum() >= min(count / 5 - 6, is_rare.sum())
    assert is_rare[sources.fair(early)].sum() == pytest.approx(
        share * len(sources.fair(early)), abs=6
    )
    always_common = np.tile([1.0, 0.0], (3000, 1))
    for metric in ["accuracy", "macro_f1"]:
        assert sources.score(always_common[early], metric) == pytest.approx(
            sources.score(always_common[everything], metric), abs=0.012
        )


def test_one_domain_is_clustered_by_topic_and_not_by_label():
    rows = [
        (f"{text} {helpers.TOPICS[d]} {d} {d}", label, "all")
        for text, label, d in helpers.toy_rows()
    ]
    sources = sources_of(rows)
    assert sources.grouping == "clusters"
    assert (
        len(
            {
                (text.split()[-1], group)
                for text, group in zip(sources.rows.texts, sources.groups, strict=True)
            }
        )
        == 4
    )


def test_domains_that_are_the_labels_are_not_left_out_and_a_local_label_is_not_judged():
    assert (
        sources_of([(text, domain, domain) for text, _, domain in helpers.toy_rows()]).grouping
        != "domains"
    )
    sources = sources_of([*numbered(3, 30), *((f"rare {n}", "c", "d0") for n in range(5))])
    assert (
        sources.grouping == "domains"
        and len(sources.judged) == 90
        and "c" in sources.rows.labels[:3]
    )


def entries_with(sources, skills, rng):
    signs = 2.0 * sources.task.marks(sources.targets) - 1
    return [
        Entry(
            SimpleNamespace(name=str(at)),
            rows=len(signs),
            logits=skill * signs + rng.normal(size=signs.shape),
        )
        for at, skill in enumerate(skills)
    ]


def test_picking_the_luckiest_of_equals_does_not_flatter_the_forecast():
    sources, at, picked, honest = sources_of(numbered(3, 40)), np.arange(120), [], []
    judge = Judge(sources, "accuracy", lambda members: len(members) == 1)
    for seed in range(12):
        entries = entries_with(sources, [0] * 12, np.random.default_rng(seed))
        picked.append(sources.score(judge.best_mix(entries, at).logits(at), "accuracy"))
        honest.append(sources.score(judge.cross_validated_logits(entries, at), "accuracy"))
    assert np.mean(picked) > 0.555 and abs(np.mean(honest) - 0.5) < 0.03


def test_skilled_candidates_are_mixed_and_noise_is_dropped():
    sources = sources_of(numbered(3, 400))
    noise, good, other = entries = entries_with(sources, [0, 0.8, 0.7], np.random.default_rng(0))
    judge = Judge(sources, "macro_f1", lambda members: True)
    assert judge.best_mix(entries, np.arange(1200)).members == (good, other)
    assert judge.victor_over(noise, entries)[0] is good and not judge.victor_over(good, entries)


@pytest.mark.parametrize("labels", ["ab", "b" + "a" * 20, "abccccccccd"])
def test_the_error_of_a_difference_is_what_chance_gives(labels):
    sources, rng = sources_of(numbered(3, 700, labels)), np.random.default_rng(0)
    judge, found = Judge(sources, "macro_f1", bool), []
    for _ in range(60):
        first, second = entries_with(sources, [1.2, 1.2], rng)
        first.logits = first.logits[:600]
        found.append(judge._scores(first, second))
    ours, theirs, errors = np.transpose(found)
    assert 0.75 < np.std(ours - theirs) / errors.mean() < 1.3


def test_one_with_fewer_rows_may_join_a_mix_and_shortens_no_other():
    sources = sources_of(numbered(3, 1500))
    judge = Judge(sources, "accuracy", lambda members: True)
    for skill, members, count in [(0.7, 2, 1600), (0, 1, 4500)]:
        _, short = entries = entries_with(sources, [0.8, skill], np.random.default_rng(0))
        short.logits = short.logits[:1600]
        mix, _, rows = judge.choose(entries)
        assert (len(mix.members), len(rows)) == (members, count)


def test_a_member_must_gain_more_than_chance_and_more_if_it_is_slow():
    sources = sources_of(numbered(3, 1500))
    judge, at = Judge(sources, "accuracy", lambda members: True), np.arange(4500)
    good, weak = entries = entries_with(sources, [0.8, 0.15], np.random.default_rng(0))
    for seconds, members in [(2e-4, (good, weak)), (0.07, (good,))]:
        good.speed, weak.speed = (Speed(each, each, "auto") for each in [2e-4, seconds])
        assert judge.best_mix(entries, at).members == members

    draws = (entries_with(sources, [0.8, 0, 0, 0], np.random.default_rng(n)) for n in range(10))
    assert sum(len(judge.best_mix(drawn, at[:60]).members) > 1 for drawn in draws) <= 1


@pytest.mark.parametrize(("skill", "is_poor"), [(0.15, True), (1, False)])
def test_a_tie_and_a_poor_winner_are_called_so(skill, is_poor):
    sources, at = sources_of(numbered(3, 200)), np.arange(600)
    first, noise = entries_with(sources, [skill, -0.1], np.random.default_rng(0))
    twin = dataclasses.replace(first, candidate=SimpleNamespace(name="twin"))
    winner = SimpleNamespace(mix=Mix((first,), (1,), (1,)), finalists=[first, twin, noise], rows=at)
    score = sources.score(first.logits, "macro_f1")
    *others, tie = remarks(winner, Judge(sources, "macro_f1", bool), score, False)
    assert tie.startswith("0 is tied with twin.") and len(others) == is_poor


def test_a_member_that_missed_rows_is_named_beside_one_that_had_them_all():
    sources, at = sources_of(numbered(3, 200)), np.arange(600)
    dear, cheap = entries_with(sources, [3.0, 2.0], np.random.default_rng(0))
    dear.rows, cheap.rows = 256, 600
    winner = SimpleNamespace(mix=Mix((dear, cheap), (1, 1), (0.7, 0.3)), finalists=[], rows=at)
    (note,) = remarks(winner, Judge(sources, "macro_f1", bool), 0.9, False)
    assert note.startswith("0 learnt from 256 of the 600 source rows.")


@pytest.mark.parametrize(
    ("text", "labels", "is_accelerator"),
    [
        ("it is the best of them", ["0", "1"], False),
        ("das ist das beste von allen", ["sport", "world"], True),
        ("これは良い本です", ["a1", "b2"], False),
    ],
)
def test_the_field_suits_the_language_and_the_labels(text, labels, is_accelerator):
    rows = Examples.of(Example(text, *names) for names in itertools.product(labels, "xyz"))
    config = Config()
    config.data.path = "table.csv"
    field = portfolio.built_in(RaceRequest(config, 60), rows, is_accelerator)
    names = [own.name for own in field]
    for own in field:
        own.config.validate()
        resolve_method(own.config)
        assert own.follows in ["", *names[: names.index(own.name)]]
    assert any("xlm" in name for name in names) == ("best of" not in text)
    assert any("cloze" in name for name in names) == ("0" in labels)
    assert any("entailment" in name for name in names) == ("sport" in labels)
    assert len(set(names)) == len(names)


def field_for(texts, begun=()):
    rows = [Example(text, label, text) for text in texts for label in ["sport", "world"]]
    return portfolio.built_in(RaceRequest(Config(), 60), Examples.of(rows), False, begun)


def test_in_a_mixed_table_the_better_small_encoder_decides_the_languages():
    field = field_for(["it is the best of them", "das ist das beste von allen"])
    sources, entries = sources_of(numbered(3, 200)), {c.name: Entry(c) for c in field}
    scouts = [entries[name] for name in dict.fromkeys(c.scout for c in field if c.scout)]
    for scout, drawn in zip(
        scouts, entries_with(sources, [0.2, 1], np.random.default_rng(0)), strict=True
    ):
        scout.rows, scout.logits = drawn.rows, drawn.logits
    judge = Judge(sources, "accuracy", bool)
    racing = race.Race([*entries.values()], None, None, judge, print, print, print)
    assert "multilingual-MiniLM-L12-v2, frozen did better" in racing._obstacle(
        entries["roberta-base, layer 8"]
    )
    assert racing._better_scout(entries["xlm-roberta-base, layer 8"].candidate.scout) is None


@pytest.mark.hub
def test_one_pass_gives_both_of_the_small_encoders_layers(tmp_path, monkeypatch):
    monkeypatch.setenv("MSCL_CACHE_DIR", str(tmp_path))
    (scout,) = [c for c in field_for(["it is the end"]) if c.name == "all-MiniLM-L6-v2, frozen"]
    for option in scout.choices[1]:
        setup = Setup.of(configure(scout.config, option), devices.data_mesh())
        encoder = frozen_encoder.cached(Inputs().encoder(setup, Examples.of([])), setup)
        assert encoder.vectors_of([row[0] for row in helpers.toy_rows()[:20]]).shape == (20, 384)
    assert len([*tmp_path.glob("vectors/*/*")]) == 1


def test_a_stored_race_keeps_the_candidates_that_it_has_tried():
    begun = {"roberta-base, frozen", "roberta-large, cloze", "all-mpnet-base-v2, frozen"}
    usual, resumed = ([c.name for c in field_for(["it is the end"], n)] for n in [(), begun])
    assert sorted(resumed) == sorted({*usual, *begun}) != sorted(usual)


@pytest.mark.parametrize(
    ("slowness", "folds_finished"),
    [((1, 1, 1), 3), ((0.5, 1, 1.3), 3), ((1.2, 1, 1), 0), ((1, 1.3, 1), 1)],
)
def test_fine_tuning_on_uneven_domains_is_stopped_only_once_it_is_behind(
    slowness, folds_finished, monkeypatch
):
    sources = sources_of([*numbered(1, 400), *numbered(2, 240)[240:], *numbered(3, 80)[160:]])
    clock, finished = SimpleNamespace(now=0.0), []
    for module in [race, deadline]:
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(FITTERS[Fitting.STEPS], "seconds", lambda setup, speed, rows, _: rows)

    def a_second_for_each_row(config, rows, fold, keeps_model):
        clock.now += slowness[fold] * (sources.folds != fold).sum()
        deadline.check()
        finished.append(fold)
        return np.zeros(((sources.folds == fold).sum(), 2))

    entry = Entry(candidates.Candidate("tuned", Config()))
    budgeting = Budgeting(Clock(60, 0), sources, devices.data_mesh(), 0, np.inf)
    trials = SimpleNamespace(left_out_logits=a_second_for_each_row)
    judge = Judge(sources, "accuracy", budgeting.is_fast_enough)
    racing = race.Race([entry], trials, budgeting, judge, print, print, print)
    with contextlib.suppress(deadline.OutOfTime):
        racing._make_trial(entry, next(budgeting.plans(entry, 720)), allowance=1.1)
    assert len(finished) == folds_finished and entry.rows == 720 * (folds_finished == 3)


def test_a_terminal_shows_no_download_bars_among_the_trials(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    console = RaceConsole()
    console.begin(sources_of(numbered(3, 20)), Clock(60, 0), "macro_f1")
    list(download_bar(range(3), desc="during"))
    console.close()
    list(download_bar(range(3), desc="afterwards"))
    shown = capsys.readouterr().err
    assert "during" not in shown and "afterwards" in shown
