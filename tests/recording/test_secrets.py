"""Text under a name that marks a secret is stored and shown only as changed or unchanged."""

import pytest

from rundelta.base.secrets import is_secret, withheld, without_secrets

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
