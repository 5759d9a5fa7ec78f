"""Who sees what, and who can change it."""

from tests.support.app import Page
from tests.support.oidc import login_file
from worldlab.dashboard import access
from worldlab.dashboard.server.policy import Login


def test_an_address_that_others_can_reach_needs_a_login_or_the_flag(cli):
    assert "--login FILE, or --no-login" in cli("dashboard", "--host=0.0.0.0", status=2).err
    behind = "--url=https://lab.example.org/worldlab"
    assert "--login FILE, or --no-login" in cli("dashboard", behind, status=2).err
    file = login_file(1, "http://127.0.0.1:1")
    assert "redirect_uri must be" in cli("dashboard", behind, "--login", file, status=2).err
    file.write_text(file.read_text().replace("client_id", "client"))
    assert "needs client_id" in cli("dashboard", "--login", file, status=2).err


def test_a_login_file_that_other_accounts_can_read_is_refused(cli):
    (file := login_file(1, "http://127.0.0.1:1")).chmod(0o644)
    assert "chmod 600 login.toml" in cli("dashboard", "--login", file, status=2).err


def test_a_broken_login_file_is_not_blamed_on_the_visitor(monkeypatch, caplog):
    monkeypatch.setattr(access, "_signed_in", lambda: True)
    file = login_file(1, "http://127.0.0.1:1")
    assert "not on the list" in Page("runs", login=str(file)).text()
    file.write_text(file.read_text().replace("]", "", 1))
    said = Page("runs", login=str(file)).text()
    assert "login file cannot be read" in said and "not on the list" not in said
    assert "not valid TOML" in caplog.text and "TOML" not in said


def test_only_a_verified_address_or_a_subject_on_the_list_is_let_in():
    login = Login(["Kim@example.org", "sub:7"], "")
    for claims, name in [
        ({"email": "kim@example.org", "email_verified": True}, "kim@example.org"),
        ({"email": "kim@example.org", "email_verified": False}, None),
        ({"email": "kim@example.org"}, None),
        ({"email": "\u212aim@example.org", "email_verified": True}, None),
        ({"sub": "7"}, "sub:7"),
        ({}, None),
    ]:
        assert login.admits(claims) == name
