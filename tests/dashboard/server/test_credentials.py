"""What a dashboard remembers across restarts."""

import shutil
import time
from pathlib import Path

from worldlab.dashboard.server.credentials import Credentials
from worldlab.db.engine.location import locate


def started():
    (credentials := Credentials(Path("state"))).prepare()
    return credentials


def test_a_token_outlasts_a_restart_and_opens_one_database_in_one_way():
    token = started().token(locate("a.db"), True)
    assert token == started().token(locate("a.db"), True)
    assert token != started().token(locate("a.db"), False)
    assert token != started().token(locate("b.db"), True)


def test_a_secret_that_is_damaged_or_that_others_could_read_is_replaced():
    secret, tokens = Path("state/secret"), {started().token(locate(), True)}
    for spoil in (lambda: secret.chmod(0o644), lambda: secret.write_text(""), secret.unlink):
        spoil()
        tokens.add(started().token(locate(), True))
        assert secret.stat().st_mode & 0o777 == 0o600
    assert len(tokens) == 4


def test_a_folder_that_cannot_be_made_is_one_sentence(cli, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", "file")
    assert "set XDG_STATE_HOME" in cli("dashboard", status=2).err


def test_signing_out_ends_one_sign_in_and_losing_the_folder_does_not_undo_it():
    first = {"sub": "7", "nonce": "1", "iat": int(time.time())}
    started().sign_out(first)
    assert started().is_signed_out(first)
    assert not started().is_signed_out(first | {"nonce": "2"})
    started().sign_out(earlier := first | {"iat": first["iat"] - 3600})
    shutil.rmtree("state")
    assert started().is_signed_out(earlier)
