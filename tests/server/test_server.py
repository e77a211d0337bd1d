import json
import shutil
import sys
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import msgspec
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import howdah
from howdah.core import limits
from howdah.server import schemas

from helpers import services
from helpers.inputs import FILMS, RATINGS, create_random_log, write_file
from helpers.serving import run_server, run_server_command

pytestmark = pytest.mark.xdist_group("server")
SPECIAL_ID = 'a/b?c=d&e #%+é"\\'
TOKEN = "a-token-of-enough-length"


@pytest.fixture(scope="module")
def model():
    log, films = pl.read_csv(RATINGS, infer_schema=False), pl.read_csv(FILMS, infer_schema=False)
    special_ids = pl.col("^(user|film)_id$").replace("2", SPECIAL_ID)
    return howdah.fit(
        log.with_columns(special_ids),
        catalog=films.with_columns(special_ids, pl.col("title").str.replace("Mob", "Möb")),
    )


@pytest.fixture(scope="module")
def client(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("server")
    model.save(directory / "model")
    with run_server(directory, "model", "--allow-host", "shop.example") as server:
        yield server.client


def check_listing(reply, expected):
    items = msgspec.convert(reply, schemas.Listing).items
    assert [(i.item, i.rank, i.title) for i in items] == expected.select(
        pl.nth(1), "rank", "title"
    ).rows()
    assert [i.score for i in items] == pytest.approx(expected["score"].to_list())
    assert [i.fill for i in items] == (expected["score"] == 0).to_list()
    if "because" in expected.columns:
        assert [[reason.title for reason in i.because] for i in items] == expected[
            "because"
        ].to_list()


RULES = [
    {},
    {"n": 108, "keep_seen": True},
    {"only": ["1", SPECIAL_ID, "50"], "exclude": ["1"]},
    {"category": ["Horror", "crime"], "max_per_category": 2},
    {"novelty": 0.5, "fill": False, "n": 100},
]


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize(
    "subject",
    [
        {"user": "1"},
        {"user": SPECIAL_ID},
        {"history": [SPECIAL_ID, "7"]},
        {"user": "9", "history": ["7"]},
        {"user": "nobody"},
    ],
)
def test_recommend_equals_the_library(subject, rules, client, model):
    users = [subject["user"]] if "user" in subject else None
    expected = model.recommend(users=users, history=subject.get("history"), explain=True, **rules)
    check_listing(client.get("/recommend", params=subject | rules).json(), expected)
    check_listing(client.post("/recommend", json=subject | rules).json(), expected)


@pytest.mark.parametrize("rules", RULES)
def test_similar_equals_the_library(rules, client, model):
    check_listing(
        client.get("/similar", params={"item": SPECIAL_ID} | rules).json(),
        model.similar([SPECIAL_ID], **rules),
    )


def test_batch_reports_unknown_ids_for_each_user(client, model):
    first, second = client.post(
        "/recommend", json={"batch": [{"user": 1}, {"user": "x", "history": ["y"]}], "n": 2}
    ).json()["lists"]
    check_listing(first, model.recommend(2, users=[1]))
    assert (first["unknown_user"], second["unknown_user"], second["unknown_items"]) == (
        False,
        True,
        ["y"],
    )


def test_batch_names_unknown_rule_ids_once(client, model):
    unknown = [f"x{index}" for index in range(5000)]
    body = {"batch": [{"user": 1}] * 1000, "n": 1, "exclude": [*unknown, "9"], "explain": False}
    reply = client.post("/recommend", json=body)
    assert reply.text.count('"x4999"') == 1
    batch = msgspec.convert(reply.json(), schemas.Listings)
    assert batch.unknown_items == unknown
    assert [listing.unknown_items for listing in batch.lists] == [[]] * 1000
    check_listing(reply.json()["lists"][-1], model.recommend(1, users=[1], exclude=[9]))
    assert client.get("/recommend?exclude=x&history=y").json()["unknown_items"] == ["x", "y"]


def test_health_ignores_its_parameters(client):
    assert client.get("/health?x=1&x=2").json() == {"status": "ok", "loads": 1}


def test_openapi_names_are_stable(client):
    """Generated clients name their methods and classes after these."""
    document = client.get("/openapi.json").json()
    assert {
        f"{method} {path}": operation["operationId"]
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    } == {
        "get /recommend": "recommend",
        "post /recommend": "recommend_many_recommend_post",
        "get /similar": "similar",
        "get /search": "search",
        "get /history": "history",
        "get /users": "users",
        "get /about": "about",
        **{f"get /{name}": name for name in ("together", "trending", "rank", "audience")},
        **{f"post /{name}": f"{name}_post" for name in ("together", "trending", "rank")},
        "get /health": "health_health_get",
    }
    assert " ".join(document["components"]["schemas"]) == (
        "About Audience AudienceMember Companion Companions Found Health Held History Item Listed "
        "Listing Listings Problem Reason Trend Trends Users"
    )


def test_search_history_and_users(client, model):
    found = msgspec.convert(client.get("/search?q=finale+MOB").json(), schemas.Found)
    assert [(item.title, item.categories) for item in found.items] == [
        ("Möb City: The Finale", ["Crime"])
    ]
    assert client.get("/search?q=mob&category=Horror").json() == {"items": []}
    history = msgspec.convert(client.get("/history?user=1").json(), schemas.History)
    assert [(item.item, item.value, item.title) for item in history.items] == model.history(
        1
    ).rows()
    assert client.get("/users?q=29&n=2").json() == {"users": ["29", "290"]}


def test_openapi_describes_every_route_and_resolves_every_reference(client):
    schema = client.get("/openapi.json").json()
    assert set(schema["paths"]) == {
        "/recommend",
        "/similar",
        "/together",
        "/trending",
        "/rank",
        "/audience",
        "/search",
        "/history",
        "/users",
        "/about",
        "/health",
    }
    assert {
        parameter["name"] for parameter in schema["paths"]["/recommend"]["get"]["parameters"]
    } == set(schemas.RecommendQuery.model_fields)
    references = {part.split('"')[1] for part in json.dumps(schema).split('"$ref": ')[1:]}
    assert references <= {
        f"#/components/schemas/{name}" for name in schema["components"]["schemas"]
    }


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/recommend?n=0", None, 422),
        ("/recommend?n=1001", None, 422),
        ("/recommend?novelty=nan", None, 422),
        ("/recommend?usr=1", None, 422),
        ("/recommend?user=1&user=3", None, 422),
        ("/recommend?category=Opera", None, 422),
        ("/recommend?user=001", None, 404),
        ("/similar?item=nothing", None, 404),
        ("/similar", None, 422),
        ("/history?user=nobody", None, 404),
        ("/docs", None, 404),
        ("/recommend?" + "history=1&" * 2000, None, 414),
        ("/recommend", json.dumps({"history": ["1"] * (limits.MAX_HTTP_IDS + 1)}), 422),
        ("/recommend", json.dumps({"batch": [{}] * (limits.MAX_HTTP_BATCH_SIZE + 1)}), 422),
        ("/recommend", json.dumps({"batch": [{}] * 1000, "n": 1000}), 422),
        ("/recommend", "[" * 100_000, 422),
        ("/recommend", '{"user": "\\ud800"}', 422),
        ("/recommend", " " * (limits.MAX_HTTP_BODY_BYTES + 1), 413),
        ("/recommend", iter([b" " * limits.MAX_HTTP_BODY_BYTES, b"{}"]), 413),
    ],
    ids=range(19),
)
def test_invalid_requests_get_a_4xx_status(path, body, status, client):
    reply = client.request("GET" if body is None else "POST", path, content=body)
    assert reply.status_code == status
    assert msgspec.convert(reply.json(), schemas.Problem).detail


names = st.sampled_from([*schemas.RecommendBody.model_fields, "item", "q"])
scalars = st.one_of(
    st.text(max_size=5),
    st.integers(-1, 5),
    st.booleans(),
    st.sampled_from(["1", "", "Crime", "\0", 1e300]),
)


@settings(max_examples=200)
@given(
    st.sampled_from(["/recommend", "/similar", "/search", "/history", "/users"]),
    st.dictionaries(names, scalars | st.lists(scalars, max_size=3), max_size=3),
)
def test_no_request_gives_a_500(client, path, values):
    for reply in (client.get(path, params=values), client.post(path, json=values)):
        assert reply.status_code < 500
        assert reply.json()


def test_host_header_is_checked_and_cors_is_not_granted(client):
    for path in ("/recommend?user=1", "/history?user=1", "/"):
        assert client.get(path, headers={"Host": "evil.example"}).status_code == 421
        reply = client.get(
            path, headers={"Host": "shop.example:80", "Origin": "http://evil.example"}
        )
        assert reply.status_code == 200
        assert not any(name.startswith("access-control") for name in reply.headers)


def test_non_loopback_host_requires_a_token(cli, monkeypatch):
    monkeypatch.delenv("HOWDAH_TOKEN", raising=False)
    assert "HOWDAH_TOKEN" in cli("serve", RATINGS, "--host 0.0.0.0", status=2).err
    monkeypatch.setenv("HOWDAH_TOKEN", "short")
    assert "16 or more" in cli("serve", RATINGS, status=2).err


def test_token_is_required_for_all_user_data(tmp_path):
    with run_server(tmp_path, RATINGS, "--workers", 1, HOWDAH_TOKEN=TOKEN) as server:
        for path in ("/recommend?user=1", "/history?user=1", "/users", "/about"):
            statuses = [
                server.client.get(path, headers={"Authorization": f"Bearer {t}"}).status_code
                for t in ("x", TOKEN)
            ]
            assert (server.client.get(path).status_code, *statuses) == (401, 401, 200)
    assert TOKEN not in server.log.read_text()


def test_a_port_in_use_and_a_missing_extra_are_clear_errors(client, cli, monkeypatch):
    assert (
        "Try another --port"
        in cli("serve", RATINGS, f"--port {client.base_url.port}", status=1).err
    )
    for name in ("starlette", "pyspark", "fsspec"):
        monkeypatch.setitem(sys.modules, name, None)
    assert ".[serve]" in cli("serve", RATINGS, status=1).err
    assert ".[spark]" in cli("count", RATINGS, "-o out --engine spark", status=1).err
    assert ".[remote]" in cli("count s3://logs/log.csv", status=1).err


def test_a_script_serves_a_model_object(tmp_path, model):
    model.save("model")
    script = write_file(
        "script.py",
        "import howdah\n"
        "if __name__ == '__main__':\n"
        "    howdah.serve(howdah.load('model'), port=0, workers=1)\n"
        "    print('returned')\n",
    )
    with run_server_command(tmp_path, [sys.executable, script]) as server:
        reply = server.client.get("/recommend?user=1").json()
    check_listing(reply, model.recommend(users=[1], explain=True))
    assert server.log.read_text().endswith("returned\n")


def test_no_request_fails_while_the_model_is_replaced_ten_times(tmp_path):
    models = [howdah.fit(create_random_log(n, items=40 + n, rows=3000)) for n in range(11)]
    models[0].save("model")
    stop, statuses = threading.Event(), []

    def send_requests(url):
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            for _ in range(200_000):
                status = "failed"
                with suppress(httpx.HTTPError):
                    status = client.get("/recommend?user=3").status_code
                statuses.append(status)
                if stop.is_set():
                    break

    with run_server(tmp_path, "model", "--workers", 1) as server:

        def wait_until_serving(model):
            services.wait_until(
                lambda: (
                    server.client.get("/about").json()["items"]
                    == len(model._fitted.parameters.items)
                ),
                "the switch",
            )

        clients = [threading.Thread(target=send_requests, args=[server.url]) for _ in range(2)]
        for thread in clients:
            thread.start()
        try:
            for version, model in enumerate(models[1:], 1):
                if version == 3:
                    Path("model").write_bytes(Path("model").read_bytes()[:-100])
                    services.wait_until(
                        lambda: "Keeping the old model" in server.log.read_text(), "the warning"
                    )
                    wait_until_serving(models[2])
                    continue
                model.save("other" if version == 6 else "model", overwrite=True)
                if version == 6:
                    shutil.copyfile("other", "model")  # in place, as cp does
                wait_until_serving(model)
        finally:
            stop.set()
            for thread in clients:
                thread.join()
        assert server.client.get("/health").json() == {"status": "ok", "loads": 10}
    assert len(statuses) > 100
    assert set(statuses) == {200}


def test_conditions_boosts_caps_and_offsets_equal_the_library(client, model):
    where, condition = "genre != 'Crime'", "title LIKE '% II%'"
    rules = {"where": where, "offset": 2, "n": 5}
    pairs = {"boost": [(9, condition)], "max_per": [("genre", 4)]}
    expected = model.recommend(users="1", explain=True, **rules, **pairs)
    texts = {"user": "1", "boost": f"9 {condition}", "max_per": "genre 4"}
    check_listing(client.get("/recommend", params=rules | texts).json(), expected)
    reply = client.post("/recommend", json={"user": "1"} | rules | pairs).json()
    check_listing(reply, expected)
    reasons = reply["items"][0]["because"]
    assert {reason["kind"] for reason in reasons} == {"history"}
    assert reasons[0]["contribution"] >= reasons[-1]["contribution"] > 0
    for name, value in (("where", "gnre = 1"), ("boost", "high"), ("boost", "-1 TRUE")):
        assert 400 <= client.get("/recommend", params={name: value}).status_code < 500
