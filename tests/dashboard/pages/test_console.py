"""Saving and deleting queries, and what the console says to one that writes."""

from unittest import mock

import pytest

from tests.support.app import Page
from tests.support.tracking import track
from worldlab.dashboard import access
from worldlab.db.engine.database import UnavailableError

CONSOLE = "tables?tab=SQL console&sql=SELECT 1"
STORED = "Saved and shipped queries"


@pytest.mark.both_databases
def test_what_is_typed_is_saved_listed_replaced_only_when_asked_and_deleted(cli, db):
    def save(sql):
        page.widget("text_area", "Query").set_value(sql)
        page.widget("text_input", "Name").set_value("mine")
        page.click("Save the query")
        return cli("sql", "--named", "mine", "--format=csv").out.split()

    track()
    page = Page(CONSOLE)
    assert save("SELECT 2 AS n") == ["n", "2"]
    assert "mine" in page.widget("selectbox", STORED).options
    assert save("SELECT 3 AS n") == ["n", "2"] and "mine" in page.app.error[0].value
    page.widget("checkbox", "Replace my query of that name").check()
    assert save("SELECT 3 AS n") == ["n", "3"]
    assert "This deletes the query mine" in page.text()
    assert "mine" not in page.click("Delete it").widget("selectbox", STORED).options


def test_a_saved_query_can_be_picked_again_after_it_was_edited(cli, db):
    track()
    page = Page(CONSOLE)
    page.widget("text_input", "Name").set_value("mine")
    page.click("Save the query")
    for _ in range(2):
        page.widget("text_area", "Query").set_value("SELECT 2")
        assert page.click("Run").text("answer") == "2" and page.chosen(STORED) is None
        assert page.choose(STORED, "mine").text("answer") == "1"
        assert page.widget("text_area", "Query").value == "SELECT 1"


STORED = "Saved and shipped queries"


def test_a_query_outlasts_an_outage_and_the_outages_error_does_not(db):
    track()
    page = Page(CONSOLE)
    page.widget("text_area", "Query").set_value("SELECT 2")
    page.widget("text_input", "Name").set_value("mine")
    with mock.patch.object(access, "write", side_effect=UnavailableError("It is away.")):
        assert "It is away" in page.click("Save the query").app.toast[0].value
    with mock.patch.object(access, "read", side_effect=UnavailableError("It is away.")):
        assert not page.redraw().app.text_area
    assert not page.redraw().app.error and page.widget("text_area", "Query").value == "SELECT 2"


@pytest.mark.parametrize("function", ["json_each", "json_tree"])
def test_sqlites_json_tables_are_no_writes(cli, db, function):
    track()
    sql = f"SELECT atom FROM {function}('[4, 5]') WHERE atom"
    assert cli("sql", sql, "--format=csv").out.split() == ["atom", "4", "5"]


@pytest.mark.parametrize("sql", ["delete from runs", "update runs set seed = 1", "drop table tags"])
@pytest.mark.both_databases
def test_a_statement_that_writes_gets_the_same_sentence_on_both_databases(cli, db, sql):
    track()
    assert "only reads; give it one SELECT statement" in cli("sql", sql, status=2).err
