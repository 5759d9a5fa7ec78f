"""Saving and deleting queries, and what the console says to one that writes."""

import pytest

from tests.support.app import Page
from tests.support.tracking import track

CONSOLE = "tables?tab=SQL console&sql=SELECT 1"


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
    assert "mine" in page.widget("selectbox", "Saved and shipped queries").options
    assert save("SELECT 3 AS n") == ["n", "2"] and "mine" in page.app.error[0].value
    page.widget("checkbox", "Replace my query of that name").check()
    assert save("SELECT 3 AS n") == ["n", "3"]
    page.widget("selectbox", "Saved and shipped queries").set_value("mine")
    page.redraw().click("Delete this query")
    assert "mine" not in page.widget("selectbox", "Saved and shipped queries").options


@pytest.mark.parametrize("sql", ["delete from runs", "update runs set seed = 1", "drop table tags"])
@pytest.mark.both_databases
def test_a_statement_that_writes_gets_the_same_sentence_on_both_databases(cli, db, sql):
    track()
    assert "only reads; give it one SELECT statement" in cli("sql", sql, status=2).err
