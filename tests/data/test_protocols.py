"""The papers' protocols, from the shipped configs and fixtures in the published layouts."""

import collections
import os

import numpy as np
import pytest

from mscl_jax.commands.flags import parse_config
from mscl_jax.core.errors import UserError
from mscl_jax.data.splits import make_splits
from mscl_jax.reading.loading import load_examples
from tests import helpers
from tests.helpers.corpora import archive, review, write, write_webis

PRODUCTS = ["books", "dvd", "music"]


def splits_of(name, settings, examples=None):
    config = parse_config(name, helpers.as_flags(settings)).data
    return make_splits(examples or load_examples(config), config)


@pytest.fixture(scope="module")
def webis(tmp_path_factory):
    root = tmp_path_factory.mktemp("webis") / "cls-acl10-unprocessed"
    write_webis(root, ["en", "de", "fr", "jp"], per_file=2000)
    return load_examples(parse_config("cl", [f"--config.data.path={root}"]).data)


def test_cl_and_clcd_on_a_full_size_corpus(webis):
    for language, product in zip(["de", "fr", "jp"], PRODUCTS, strict=True):
        target, others = f"{language}/{product}", {"en", "de", "fr", "jp"} - {language}
        cl, clcd = (splits_of(name, {"data.target": target}, webis) for name in ["cl", "clcd"])

        assert collections.Counter(cl.train.domains) == {f"{o}/{product}": 2000 for o in others}
        assert collections.Counter(clcd.train.domains) == {
            f"{o}/{p}": 1000 for o in others for p in PRODUCTS if p != product
        }
        for splits in [cl, clcd]:
            assert len(splits.train) == 6000
            assert set(splits.validation.domains) == set(splits.train.domains)
            assert all(" train " in text for text in splits.train.texts)
            assert (splits.targets.splits == "test").sum() == 2000

    with pytest.raises(UserError, match="de/dvd"):
        splits_of("clcd", {"data.sources": "en/dvd,de/dvd"}, webis)


def test_reviews20_takes_the_largest_domains_and_caps_them(tmp_path):
    root, targets = (
        tmp_path / "sorted_data",
        ["books", "dvd", "electronics", "kitchen_&_housewares"],
    )
    sizes = {f"d{size:02}": size for size in range(1, 22)} | dict.fromkeys(targets, 30)
    for domain, size in (sizes | {"books": 1010}).items():
        for name in ["positive", "negative", "all"]:
            texts = (f"{domain} {name} {index}".encode() for index in range(size))
            write(root / domain / f"{name}.review", b"".join(map(review, texts)))

    splits = splits_of("reviews20", {"data.path": archive(root, "unprocessed.tar.gz")})
    assert splits.task.domains == tuple(f"d{size:02}" for size in range(6, 22))
    expected = {"books": 2000, "dvd": 60, "electronics": 60, "kitchen": 60}
    assert collections.Counter(splits.targets.domains) == expected


def test_few_shot_samples_are_balanced_nested_and_free_of_the_training_seed(tmp_path):
    rows = [[f"{text} {index}", *rest] for index, (text, *rest) in enumerate(helpers.toy_rows(200))]
    data = {"data.path": helpers.write_csv(tmp_path / "a.csv", rows), "data.target": "toys"}

    def sample(settings):
        return splits_of("tan_fewshot", data | settings).train

    small = sample({})
    assert (
        list(collections.Counter(zip(small.domains, small.labels, strict=True)).values())
        == [10] * 6
    )
    assert set(small.texts) < set(sample({"data.train_size": 150}).texts)
    assert (
        set(small.texts)
        == set(sample({"seed": 1}).texts)
        != set(sample({"data.sample_seed": 1}).texts)
    )


def test_five_folds_test_every_source_text_once(reviews):
    tested = []
    for fold in range(5):
        settings = {"data.path": reviews, "data.target": "", "data.folds": 5, "data.fold": fold}
        splits = splits_of("langid", settings)
        train, validation, test = splits.train, splits.validation, splits.source_test
        assert len(train) + len(validation) + len(test) == 160
        assert not set(test.texts) & {*train.texts, *validation.texts}
        assert all(6 <= count <= 10 for count in collections.Counter(test.domains).values())
        tested += list(test.texts)
    assert sorted(tested) == sorted(row[0] for row in helpers.toy_rows())


def test_a_run_with_folds_several_targets_and_a_label_that_domains_lack(encoder_flags, tmp_path):
    rows = helpers.toy_rows() + [[f"odd {index}", "rare", "books"] for index in range(10)]
    data = {"data.path": helpers.write_csv(tmp_path / "a.csv", rows), "data.target": "toys,tools"}
    settings = encoder_flags["byte_cnn"] | data | {"data.folds": 5, "train.max_steps": 2}
    assert helpers.train(tmp_path / "run", settings, "langid") == 0

    results = helpers.results(tmp_path / "run")
    assert {name: scores["n"] for name, scores in results["targets"].items()} == {
        "tools": 40,
        "toys": 40,
    }
    assert list(results["source_test"]) == ["books", "films"]
    assert {"adversary/accuracy", "domain_head/accuracy"} < set(helpers.logged(tmp_path / "run")[0])


@pytest.mark.corpora
def test_langid_takes_its_tables_as_they_are():
    splits = splits_of("langid", {})
    assert (splits.task.domains, len(splits.task.labels)) == (("debian", "django", "web"), 66)
    assert collections.Counter(splits.targets.domains) == {"udhr": 3773, "tweets": 2268}


@pytest.mark.corpora
@pytest.mark.hub
def test_xlm_r_trains_on_tweets_in_other_languages():
    settings = {
        "data.path": f"{os.environ['MSCL_DATA_DIR']}/tweets",
        "data.target": "de",
        "encoder.name": "FacebookAI/xlm-roberta-base",
        "encoder.max_length": 16,
        "train.accumulation_steps": 2,
        "train.max_steps": 3,
    }
    trainer = helpers.make_trainer(settings, config_name="cl")
    assert len(trainer.learner.model.task.domains) == 7
    assert "de" not in trainer.learner.model.task.domains
    state, losses = helpers.run_steps(trainer, 3)
    assert np.isfinite(losses).all()
    assert state.objective_states["contrastive"].valid.sum() == 12
    before = trainer.encoder.load_params()["layer_0"]["query"]["kernel"]
    assert (
        0
        < abs(state.params["model"]["encoder"]["layer_0"]["query"]["kernel"] - before).max()
        < 1e-4
    )
