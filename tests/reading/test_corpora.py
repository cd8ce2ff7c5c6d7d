import collections
import dataclasses
import functools
import http.server
import json
import sys
import threading

import pytest

from mscl_jax.commands.flags import parse_config
from mscl_jax.core.errors import UserError
from mscl_jax.data.config import DataConfig
from mscl_jax.data.splits import make_splits
from mscl_jax.data.tokenizers import ByteTokenizer
from mscl_jax.reading.corpora import CORPORA
from mscl_jax.reading.loading import load_examples
from tests.helpers.corpora import archive, review, write, write_webis


def load(corpus, path="", **settings):
    examples = load_examples(DataConfig(corpus=corpus, path=str(path), **settings))
    return list(zip(examples.domains, examples.labels, examples.texts, strict=True))


AMAZON_ROWS = [
    ("books", "negative", "café <b>"),
    ("books", "positive", 'pens&notes & "ink"\n\nmore end'),
    ("kitchen", "positive", "café"),
    ("kitchen", "positive", "café"),
]


@pytest.fixture
def amazon(tmp_path):
    root = tmp_path / "sorted_data_acl"
    write(root / "books/positive.review", review(b"pens&notes & &quot;ink&#34;\n\nmore\x1aend"))
    write(root / "books/negative.review", review(b"caf\xe9 <b>"))
    write(root / "books/unlabeled.review", review(b"never read"))
    write(root / "kitchen_&_housewares/positive.review", review("café".encode()) * 2)
    return root


def test_amazon_reads_alike_from_folder_archive_and_data_dir(amazon, monkeypatch):
    assert load("amazon", amazon) == AMAZON_ROWS
    assert load("amazon", archive(amazon, "reviews.tar.gz")) == AMAZON_ROWS
    monkeypatch.setenv("MSCL_DATA_DIR", str(amazon.parent))
    assert load("amazon") == AMAZON_ROWS
    assert load("amazon", include_title=True)[-1][2] == "A title\ncafé"
    assert "tensorflow" not in sys.modules


def test_changed_files_are_read_again(amazon):
    load("amazon", amazon)
    write(amazon / "books/negative.review", review(b"edited"))
    assert load("amazon", amazon)[0][2] == "edited"


def test_damaged_or_foreign_input_is_refused(amazon, tmp_path):
    with pytest.raises(UserError, match="holds no pheme data"):
        load("pheme", amazon)
    path = archive(amazon, "reviews.tar.gz")
    path.write_bytes(path.read_bytes()[:-150])
    with pytest.raises(UserError, match="whole tar archive"):
        load("amazon", path)
    write(amazon / "books/negative.review", review(b"cut")[:-20])
    with pytest.raises(UserError, match="middle of a review"):
        load("amazon", amazon)
    write(amazon / "books/negative.review", review(b"open")[:-10] + review(b"next"))
    with pytest.raises(UserError, match="no </review>"):
        load("amazon", amazon)


@pytest.mark.parametrize(
    ("suffix", "tweet_folder", "mode"),
    [("", "source-tweet", "w:bz2"), ("-all-rnr-threads", "source-tweets", "w:gz")],
)
def test_pheme_in_both_published_layouts(suffix, tweet_folder, mode, tmp_path):
    event = tmp_path / "root" / f"germanwings-crash{suffix}"
    for kind, number in [("rumours", 1), ("non-rumours", 2)]:
        thread = event / kind / str(number)
        write(
            thread / tweet_folder / f"{number}.json",
            json.dumps({"text": f"a\n{number}\ud83d"}).encode(),
        )
        write(thread / tweet_folder / f"._{number}.json", b"\x00\x05")
        write(thread / "reactions" / "9.json", b'{"text": "a reply"}')
    assert load("pheme", archive(event.parent, "pheme.tar.bz2", mode)) == [
        ("germanwings-crash", "non-rumour", "a\n2?"),
        ("germanwings-crash", "rumour", "a\n1?"),
    ]


def test_webis_fields(tmp_path):
    root = write_webis(tmp_path / "cls-acl10-unprocessed", ["fr"], per_file=2)
    write(root / "fr/music/test.review", b"<items><item><rating>2.0</rating><text/></item></items>")
    rows = load("webis", archive(root, "webis.tar.gz"))
    assert len(rows) == 11
    assert rows[:2] == [
        ("fr/books", "negative", "fr books test & 0"),
        ("fr/books", "positive", "fr books test & 1"),
    ]
    assert ("fr/dvd", "positive", "fr dvd train & 1 Le titre") in rows
    assert ("fr/music", "negative", "") in rows

    write(root / "fr/music/test.review", b"<items><item><rating>3.0</rating></item></items>")
    assert len(load("webis", root)) == 10
    write(root / "fr/music/test.review", b"<items><item>")
    with pytest.raises(UserError, match=r"fr/music/test\.review is damaged"):
        load("webis", root)


def test_language_documents_reach_the_byte_cnn_in_their_own_encoding(tmp_path):
    documents = {
        "news/de/1": "Grüße".encode("latin-1"),
        "wiki/raw/ja/a.txt": "日本語".encode("shift_jis"),
    }
    for name, content in (documents | {"README": b"notes", "wiki/.DS_Store": b""}).items():
        write(tmp_path / name, content)
    domains, labels, texts = zip(*load("langid", tmp_path), strict=True)
    assert (domains, labels) == (("news", "wiki/raw"), ("de", "ja"))
    assert bytes(ByteTokenizer(100).encode(texts).ids.tolist()) == b"".join(documents.values())

    write(tmp_path / "wiki/stray.txt", b"no language")
    with pytest.raises(UserError, match=r"stray\.txt is not at DOMAIN/LANGUAGE/DOCUMENT"):
        load("langid", tmp_path)
    write(tmp_path / "index.csv", b"text,label,domain\na,b,c")
    with pytest.raises(UserError, match="both tables and folders"):
        load("langid", tmp_path)
    with pytest.raises(UserError, match="no public download"):
        load("langid")


def test_download_on_first_use_and_its_failures(amazon, tmp_path, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/served.tar.gz"
        monkeypatch.setitem(CORPORA, "amazon", dataclasses.replace(CORPORA["amazon"], url=url))
        monkeypatch.setenv("MSCL_CACHE_DIR", str(tmp_path / "cache"))

        with pytest.raises(UserError, match=f"404.*from {url} and put it in {tmp_path}/cache"):
            load("amazon")
        write(tmp_path / "served.tar.gz", b"<html>Please sign in</html>")
        with pytest.raises(UserError, match="not a whole archive"):
            load("amazon")
        archive(amazon, "served.tar.gz")
        assert load("amazon") == AMAZON_ROWS
        server.shutdown()
    assert load("amazon") == AMAZON_ROWS


@pytest.mark.corpora
def test_the_real_amazon_reviews_give_the_papers_protocol():
    config = parse_config("cd", []).data
    splits = make_splits(load_examples(config), config)
    assert collections.Counter(splits.train.domains) == dict.fromkeys(splits.task.domains, 1600)
    assert collections.Counter(splits.validation.labels) == {"negative": 600, "positive": 600}
    assert collections.Counter(splits.targets.splits) == {"train": 1600, "test": 400}
    assert not set(splits.train.texts) & set(splits.validation.texts)


@pytest.mark.corpora
def test_the_real_pheme_tweets_have_the_published_counts():
    examples = load_examples(parse_config("pheme", []).data)
    assert collections.Counter(examples.domains) == CORPORA["pheme"].domain_sizes
    assert (examples.labels == "rumour").sum() == 1972


def test_a_host_that_wants_a_request_for_access_is_explained(tmp_path, monkeypatch):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/served.tar.gz"
        monkeypatch.setitem(CORPORA, "webis", dataclasses.replace(CORPORA["webis"], url=url))
        with pytest.raises(UserError, match=r"403.*ask at https://zenodo.*--config\.data\.path"):
            load("webis")


def test_fdu_mtl_with_its_two_encodings_and_its_splits(tmp_path):
    root = tmp_path / "fdu-mtl"
    write(root / "MR.task.train", b"0\tclich\xe9s \x96 dull \n1\ta\ttab\x85\n\n")
    write(root / "kitchen_housewares.task.test", b"1\tcaf\xc3\xa9 \xef\xbf\r\n0\t\n")
    write(root / "MR.task.unlabel", b"never read")
    examples = load_examples(DataConfig("fdu_mtl", str(archive(root, "fdu-mtl.tar.gz"))))
    assert list(examples.splits) == ["train", "train", "test", "test"]
    assert load("fdu_mtl", root) == [
        ("MR", "negative", "clichés – dull"),
        ("MR", "positive", "a\ttab…"),
        ("kitchen", "positive", "café \ufffd"),
        ("kitchen", "negative", ""),
    ]
    write(root / "MR.task.test", b"1\tfine\n2\tneutral\n")
    with pytest.raises(UserError, match=r"MR\.task\.test, line 2"):
        load("fdu_mtl", root)
    with pytest.raises(UserError, match="no direct download"):
        load("fdu_mtl")


def test_flat_folders_with_a_meta_file_read_beside_folder_trees(tmp_path):
    japanese = "日本語".encode("shift_jis")
    files = {"test/TCL/b.txt": japanese, "test/TCL/a.txt": b"hello", "news/de/1": b"hallo"}
    files |= {"EuroGOV/7": b"salut", "EuroGOV.meta": b"7\tutf-8\tfr\t3\r\n"}
    index = b"a.txt\tascii\ten\t0\nb.txt\tshift_jis\tja\t9\n"
    for name, content in (files | {"test/TCL.meta": index}).items():
        write(tmp_path / name, content)
    rows = [(*row[:2], row[2].encode(errors="surrogateescape")) for row in load("langid", tmp_path)]
    assert rows == [
        ("EuroGOV", "fr", b"salut"),
        ("TCL", "en", b"hello"),
        ("TCL", "ja", japanese),
        ("news", "de", b"hallo"),
    ]
    assert load("langid", tmp_path / "EuroGOV") == [("EuroGOV", "fr", "salut")]
    with pytest.raises(UserError, match=r"data\.corpus=langid"):
        load("", tmp_path)

    for content, message in [
        (index + b"c.txt\tascii\ten\t0", "line 3: c.txt is not in"),
        (index + index, "line 3: a.txt .* listed twice"),
        (index.replace(b"\t", b","), "line 1: expected document"),
        (index.splitlines()[0], "no language for 1 files.*b.txt"),
    ]:
        write(tmp_path / "test/TCL.meta", content)
        with pytest.raises(UserError, match=message):
            load("langid", tmp_path)


@pytest.mark.corpora
@pytest.mark.parametrize(
    ("name", "sources", "sizes"),
    [("cl", 3, (6000, 4000)), ("clcd", 6, (6000, 4000)), ("fdu_mtl", 12, (18982, 7998))],
)
def test_the_real_archives_give_their_protocols(name, sources, sizes):
    config = parse_config(name, []).data
    splits = make_splits(load_examples(config), config)
    assert (len(splits.task.domains), len(splits.train), len(splits.targets)) == (sources, *sizes)
