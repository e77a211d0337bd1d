"""Reloading, driven poll by poll in this process."""

import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import polars as pl
import pytest

import howdah
from howdah.core import signatures
from howdah.engines.local import LocalEngine
from howdah.server import reloader as reloader_module
from howdah.server import versions
from howdah.server.reloader import ModelReloader

from helpers.inputs import create_random_log, write_file
from helpers.services import HOST


@pytest.fixture(autouse=True)
def poll_remote_inputs_without_delay(monkeypatch):
    monkeypatch.setattr(versions, "REMOTE_POLL_SECONDS", 0)


@pytest.fixture
def http_url(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer((HOST, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://{HOST}:{server.server_port}"
        server.shutdown()


def save_model(item_count, path="model"):
    howdah.fit(create_random_log(0, items=item_count), model="popular").save(path, overwrite=True)


def write_catalog(title, path="catalog.csv"):
    return write_file(path, f"item,title\n0,{title}\n1,Other\n")


def create_reloader(source, **options):
    return ModelReloader(LocalEngine(), source, signatures.SERVE.parse_options(options))


def poll_state(reloader):
    """Return the item count and item 0's title, after enough polls for one change."""
    for _ in range(3):
        reloader.poll_inputs()
    parameters = reloader.snapshot.open_model().parameters
    return len(parameters.items), parameters.labels[parameters.items.get_index("0")]


@pytest.mark.parametrize("prefix", ["", "~/", "file://{directory}/", "{directory}/*", "{url}/"])
def test_model_and_catalog_reload_under_every_spelling(prefix, tmp_path, monkeypatch, http_url):
    monkeypatch.setenv("HOME", str(tmp_path))
    prefix = prefix.format(directory=tmp_path, url=http_url)
    save_model(10)
    os.utime(write_catalog("Old"), (0, 0))  # Last-Modified has whole seconds
    reloader = create_reloader(f"{prefix}model", catalog=f"{prefix}catalog.csv")
    snapshot = reloader.snapshot
    assert poll_state(reloader) == (10, "Old")
    assert reloader.snapshot is snapshot
    save_model(12)
    assert poll_state(reloader) == (12, "Old")
    write_catalog("New")
    assert poll_state(reloader) == (12, "New")


def test_catalog_directory_in_an_object_store_reloads(tmp_path):
    store, directory = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    save_model(10)
    store.pipe(f"{directory}/a.csv", b"item,title\n1,Other\n")
    reloader = create_reloader("model", catalog=directory)
    store.pipe(f"{directory}/b.csv", b"item,title\n0,Added\n")
    assert poll_state(reloader) == (10, "Added")


def test_delta_catalog_reloads_after_a_commit():
    write_table = pytest.importorskip("deltalake").write_deltalake
    save_model(10)
    write_table("catalog", pl.DataFrame({"item": [0, 1], "title": ["Old", "Other"]}))
    reloader = create_reloader("model", catalog="catalog")
    write_table("catalog", pl.DataFrame({"item": [0], "title": ["New"]}), mode="overwrite")
    assert poll_state(reloader) == (10, "New")


def test_catalog_of_a_log_reloads_without_a_refit(caplog):
    create_random_log(0, items=10).write_csv("log.csv")
    reloader = create_reloader("log.csv", catalog=write_catalog("Old"), model="popular")
    create_random_log(0, items=12).write_csv("log.csv")
    write_file("catalog.csv", "")
    assert poll_state(reloader) == (10, "Old")
    assert caplog.text.count("Keeping the old model. catalog.csv") == 1
    Path("catalog.csv").unlink()
    assert poll_state(reloader) == (10, "Old")
    write_catalog("New")
    assert poll_state(reloader) == (10, "New")


def test_each_catalog_is_watched_and_applies_over_the_saved_one():
    howdah.fit(create_random_log(0, items=10), catalog=write_catalog("Saved")).save("model")
    paths = [write_file("prices.csv", "item,price\n0,5\n"), write_catalog("Override")]
    reloader = create_reloader("model", catalog=paths)
    assert poll_state(reloader) == (10, "Override")
    write_file("catalog.csv", "item,title\n1,Other\n")
    assert poll_state(reloader) == (10, "Saved")
    write_file("prices.csv", "item,price\n0,7\n")
    poll_state(reloader)
    assert reloader.snapshot.open_model().parameters.catalog.attributes["price"].max() == 7


def test_bad_model_does_not_block_the_catalog_and_bad_catalog_defers_the_model():
    save_model(10)
    reloader = create_reloader("model", catalog=write_catalog("Old"))
    write_file("model", Path("model").read_bytes()[:-100])
    write_catalog("New")
    assert poll_state(reloader) == (10, "New")
    save_model(12)
    write_file("catalog.csv", "")
    assert poll_state(reloader) == (10, "New")
    write_catalog("Newest")
    assert poll_state(reloader) == (12, "Newest")


def test_catalog_that_changes_during_the_read_is_not_served(monkeypatch):
    save_model(10)
    reloader = create_reloader("model", catalog=write_catalog("Old"))
    snapshot, open_model = reloader.snapshot, reloader_module.open_fitted_model

    def open_during_write(*arguments, **keywords):
        model = open_model(*arguments, **keywords)
        write_catalog("Complete title")
        return model

    write_catalog("Compl")
    with monkeypatch.context() as patch:
        patch.setattr(reloader_module, "open_fitted_model", open_during_write)
        reloader.poll_inputs()
        reloader.poll_inputs()
    assert reloader.snapshot is snapshot
    assert poll_state(reloader) == (10, "Complete title")


def test_transient_failure_is_retried_and_reported_once(monkeypatch, caplog):
    def raise_timeout(*arguments, **keywords):
        raise TimeoutError("slow disk")

    monkeypatch.setattr(reloader_module, "RETRY_SECONDS", 0)
    save_model(10)
    reloader = create_reloader("model")
    save_model(12)
    with monkeypatch.context() as patch:
        patch.setattr(reloader_module, "open_fitted_model", raise_timeout)
        assert poll_state(reloader)[0] == 10
    assert caplog.text.count("slow disk") == 1
    assert poll_state(reloader)[0] == 12


def test_standing_rules_follow_the_catalog_and_apply_once():
    log = create_random_log(0)
    howdah.fit(log, model="popular", exclude=[2]).save("model")
    write_file("stock.csv", "item,stock\n0,5\n1,0\n2,5\n")
    rules = {"where": "stock > 0", "boost": (2, "stock > 0")}
    reloader = create_reloader("model", catalog="stock.csv", **rules)

    def reload_list(stock):
        write_file("stock.csv", stock)
        for _ in range(3):
            reloader.poll_inputs()
        lists = howdah.Model(reloader.snapshot.open_model()).recommend(history=[])
        return lists.select("item", "score").rows()

    expected = [(1, 2 * log.filter(item=1).height)]
    assert reload_list("item,stock\n0,0\n1,30\n2,5\n") == expected
    assert reload_list("item,other column\n0,1\n") == expected  # the rules cannot use this file
    howdah.fit(log, model="popular", exclude=[2], threads=1).save("model", overwrite=True)
    assert reload_list("item,stock\n0,0\n1,300\n2,5\n") == expected
