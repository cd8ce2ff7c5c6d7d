"""A table whose columns have the user's own names, from training to predicting."""

import pytest

import mscl_jax
from mscl_jax.core import process
from mscl_jax.models.input_tables import read_old_rows
from mscl_jax.models.loading import load_model
from tests import helpers
from tests.helpers import read_csv, write_csv

HEADER = ["Customer said", "Verdict", "Product line", "Ticket"]
NAMED = {"data.text_column": HEADER[0], "data.label_column": HEADER[1]}


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    rows = [[*row[:3], number] for number, row in enumerate(helpers.toy_rows())]
    return write_csv(tmp_path_factory.mktemp("own") / "tickets.csv", rows, HEADER)


def train(tickets, workdir, settings):
    flags = [f"--config.{name}={value}" for name, value in settings.items()]
    flags += [f"--config.data.path={tickets}", "--config.encoder.name=ngrams"]
    flags += ["--config.method=erm", "--config.ngrams.buckets=4096", "--config.model.head=paper"]
    return helpers.command("train", "--config=custom", f"--workdir={workdir}", *flags)


@pytest.fixture(scope="module")
def model(tickets):
    assert train(tickets, tickets.parent / "run", NAMED) == 0
    return tickets.parent / "run"


def predict(model, rows, header, folder, *flags):
    source, output = write_csv(folder / "in.csv", rows, header), folder / "out.csv"
    paths = [f"--model={model}", f"--input={source}", f"--output={output}"]
    assert helpers.command("predict", *paths, *flags) == 0
    return [row["prediction"] for row in read_csv(output)]


def test_one_error_names_every_missing_column(tickets, tmp_path, capsys):
    assert train(tickets, tmp_path, {}) == 2
    error = capsys.readouterr().err
    assert "'text' or 'label'" in error and "--text-column and --label-column" in error


@pytest.mark.parametrize("domain_column", ["", "none", "Product line"])
def test_a_column_that_could_hold_the_domains_is_named(domain_column, tickets, tmp_path, capsys):
    assert train(tickets, tmp_path, NAMED | {"data.domain_column": domain_column}) == 0
    assert ("If 'Product line' says where" in capsys.readouterr().err) == (not domain_column)


@pytest.mark.parametrize(
    "header", [["Customer said", "comment"], ["Customer said", "text"], ["comment", "id"]]
)
def test_a_model_finds_the_text_column_that_it_trained_on(header, model, tmp_path):
    rows = [["great", "awful"], ["awful", "great"]]
    assert predict(model, rows, header, tmp_path) == ["good", "bad"]


def test_columns_that_were_found_come_before_those_with_the_first_usual_names(tmp_path):
    header, model = ["Review", "Sentiment", "source"], tmp_path / "run"
    assert train(write_csv(tmp_path / "old.csv", helpers.toy_rows(), header), model, {}) == 0
    rows = [
        ["great", "good", "shop", "awful", "bad", "x"],
        ["awful", "bad", "web", "", "good", "x"],
    ]
    header += ["text", "label", "domain"]
    assert predict(model, rows, header, tmp_path) == ["good", "bad"]
    scores = helpers.evaluate(model, tmp_path / "in.csv")
    assert scores["accuracy"] == 1 and set(scores["domains"]) == {"shop", "web"}


def test_tables_that_name_their_texts_differently_can_be_read_again(tmp_path):
    (folder := tmp_path / "old").mkdir()
    for name, rows in [("review", helpers.toy_rows()), ("text", helpers.toy_rows(seed=1))]:
        write_csv(folder / f"{name}_shop.csv", rows, [name, "label", "domain"])
    assert train(folder, tmp_path / "run", {}) == 0
    assert len(read_old_rows(load_model(tmp_path / "run"), str(folder))) == 2 * len(rows)


@pytest.fixture(scope="module")
def titled(tmp_path_factory):
    rows = [[text, "see above", label] for text, label, *_ in helpers.toy_rows()]
    return write_csv(tmp_path_factory.mktemp("titled") / "a.csv", rows, ["title", "text", "label"])


def test_a_model_of_joined_columns_reads_all_of_them_or_none(titled, tmp_path, capsys):
    model, words, answers = tmp_path / "run", [["great"], ["awful"]], ["good", "bad"]
    assert train(titled, model, {"data.text_column": "title,text"}) == 0
    rows = [["see above", *word] for word in words]
    assert predict(model, rows, ["text", "Title"], tmp_path) == answers
    assert predict(model, words, ["comment"], tmp_path) == answers
    assert predict(model, words, ["text"], tmp_path, "--text-column=text") == answers
    assert predict(model, words[1:], words[0], tmp_path, "--lines") == answers
    for header, missing in [("text", "title"), ("title", "text")]:
        source = write_csv(tmp_path / "part.csv", words, [header])
        assert (
            helpers.command("predict", f"--model={model}", f"--input={source}", "--output=-") == 2
        )
        assert f"no column named '{missing}', and the model was" in capsys.readouterr().err


def test_columns_that_were_joined_by_position_must_be_named(titled, tmp_path, capsys):
    assert train(titled, tmp_path, {"data.text_column": "0,1"}) == 0
    assert helpers.command("predict", f"--model={tmp_path}", f"--input={titled}", "--output=-") == 2
    assert "trained on the columns at [0, 1]" in capsys.readouterr().err


def test_an_ensembles_export_remembers_that_column(model, tmp_path):
    joined, exported = tmp_path / "joined", tmp_path / "exported"
    assert helpers.command("ensemble", "--model", model, model, f"--output={joined}") == 0
    flags = [f"--model={joined}", "--format=onnx", f"--output={exported}"]
    assert helpers.command("export", *flags) == 0
    expected = mscl_jax.load(model).predict(["awful"])
    assert predict(exported, [[7, "awful"]], ["id", HEADER[0]], tmp_path) == expected


def test_a_first_row_that_may_be_a_header_is_not_classified_in_silence(model, tmp_path, capsys):
    assert len(predict(model, [[7, "awful"]], ["id", "Said"], tmp_path, "--text-column=1")) == 2
    printed = capsys.readouterr().err
    assert "its first row is classified too" in printed and "for 2 rows" in printed


def test_a_terminal_gets_messages_broken_between_words(monkeypatch):
    message = "a-long-word " * 20 + "\n" + "x" * 50
    assert process.wrapped(message) == message
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    *lines, last = process.wrapped(message).splitlines()
    assert max(map(len, lines)) <= 40 and [*" ".join(lines).split(), last] == message.split()
