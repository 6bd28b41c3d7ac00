"""Text under a name that marks a secret is stored and shown only as changed or unchanged."""

from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import pytest

import rundelta as rd
from rundelta.base.secrets import is_secret, scrubbed, withheld, without_secrets
from tests.recording.support import episodes, snapshot

SECRET = """api_key apiKey OPENAI_API_KEY x-api-key apikey token HF_TOKEN access_token password dbPassword
Authorization client_secret AWS_SECRET_ACCESS_KEY private_key credentials auth cookie api_key_2 llm.api_key"""
PLAIN = """max_tokens tokenizer input_tokens key_frames key sort_key eos_token pad_token_id token_count author
time_to_first_token cost_per_token pass first_pass secretary api_key_env password_length tokens keyboard"""


@pytest.mark.parametrize("name", [*SECRET.split(), *PLAIN.split()])
def test_names(name):
    assert is_secret(name) == (name in SECRET.split())


def test_withheld_text_shows_only_whether_two_values_are_equal():
    assert withheld("hunter2") == withheld("hunter2") == withheld(withheld("hunter2")) != withheld("hunter3")
    assert "hunter" not in withheld("hunter2")


def test_text_is_withheld_at_any_depth_and_settings_stay():
    given = {"llm": [{"api_key": "a", "model": "m"}], "auth": {"user": ("a",), "on": True}, "token": ""}
    hidden = withheld("a")
    assert without_secrets(given) == {
        "llm": [{"api_key": hidden, "model": "m"}],
        "auth": {"user": (hidden,), "on": True},
        "token": "",
    }


@pytest.mark.parametrize(
    "text",
    [
        "Client(model='m', api_key={})",
        "{{'x-api-key': {}, 'max_tokens': 5}}",
        "GET https://example.org/?q=1&token={}&max_tokens=5",
        "postgres://me:{}@example.org/db",
        "Authorization: Bearer {}",
    ],
)
def test_free_text_loses_only_its_secrets(text):
    assert scrubbed(text.format("sk-planted-0123456789")) == text.format("(withheld)")


@dataclass
class Login:
    user: str
    password: str


def everything(store):
    """Every stored byte, with the episodes unpacked."""
    tables = store.sql("select config, meta, error from episodes").write_csv()
    return b"".join(snapshot(store.root).values()) + tables.encode()


def leaky(task, token, seed, api_key, llm, login, fixed=None):
    assert "planted" in token and "planted" in api_key and "planted" in llm["auth"][0]
    if seed % 2:
        raise PermissionError(f"refused {api_key}, {token} and {login.password}")
    return {"outcome": "pass", "request": {"api_key": api_key}, "login": login, "max_tokens": 5}


def test_a_sweep_stores_and_shows_no_secret(cli, tmp_path):
    store, login = rd.Store(tmp_path / "runs"), Login("me", "planted-login")
    function, grid = partial(leaky, fixed="planted-fixed"), {"task": "a", "token": ["planted-axis"]}
    parameters = {"llm": {"auth": ["planted-llm"], "model": "m"}, "login": login}
    for name in "ab":
        run = store.sweep(
            function,
            grid,
            name=name,
            salt="s",
            success="pass",
            parameters=parameters | {"api_key": f"planted-{name}"},
        )
    rows = episodes(run)
    assert rows["error"].drop_nulls()[0].endswith("refused (withheld), (withheld) and (withheld)")
    assert rows.drop_nulls("outcome")["meta"][0] == (
        '{"login":{"password":"(withheld)","user":"me"},"max_tokens":5,"request":{"api_key":"(withheld)"}}'
    )
    shown = cli("diff", "--store", store.root).stdout
    assert "parameter api_key: value withheld" in shown
    assert b"planted" not in everything(store) + shown.encode()
    with pytest.raises(rd.InputError, match="give 'api_key' again"):
        store.sweep(function, grid, pair_with="a", parameters=parameters)
    with pytest.raises(rd.InputError, match="began with another value of parameter 'api_key': go on"):
        store.sweep(function, grid, resume="a", parameters=parameters | {"api_key": "planted-b"})


def test_an_axis_value_that_holds_a_secret(tmp_path):
    store = rd.Store(tmp_path)
    with store.record(axes="user") as recorder:
        for user in Login("me", "planted"), {"token": "planted"}, SimpleNamespace(token="planted"):
            recorder.add(user=user, outcome="pass")
    store.sweep(lambda user: user.password == "planted", {"user": [Login("me", "planted")]}, replicates=1)
    assert store.sql("select outcome from episodes order by 1")["outcome"].to_list() == [
        *["pass"] * 3,
        "true",
    ]
    assert b"planted" not in everything(store)
    with pytest.raises(rd.InputError, match=r"token=\(withheld\)"):
        store.sweep(lambda user: "pass", {"user": [SimpleNamespace(token="planted")]})


def test_a_recording_stores_no_secret(tmp_path):
    store = rd.Store(tmp_path)
    with store.record(axes="api_key", parameters={"db": {"password": "planted-db"}}) as recorder:
        for key in "planted-1", "planted-2":
            recorder.add(api_key=key, outcome="pass", client=SimpleNamespace(token=key))
        recorder.add(api_key=key, error=OSError("no entry with planted-db"))
        assert recorder.count(api_key=key) == 2
    assert episodes(recorder.run)["config"].n_unique() == 2
    assert b"planted" not in everything(store)
