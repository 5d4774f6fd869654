"""Writes that share a transaction."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import PATIENCE, eventually
from sqlalchemy import Column, Integer, MetaData, Table, exc, select

from mcpflask.database.engine import Database
from mcpflask.database.schema import Schema

numbers = Table("mcpflask_numbers", MetaData(), Column("n", Integer, primary_key=True))


def test_write_that_fails_in_a_group_fails_alone(tmp_path):
    schema = Schema("numbers", numbers.metadata)
    database = Database("sqlite:///n.sqlite3", str(tmp_path), schema, logging.getLogger())
    began, gate = threading.Event(), threading.Event()

    def insert(n):
        return database.commit(
            lambda connection: connection.execute(numbers.insert(), {"n": n}) and n
        )

    insert(1)
    with ThreadPoolExecutor(4) as pool:
        pool.submit(database.commit, lambda connection: began.set() or gate.wait(PATIENCE))
        assert began.wait(PATIENCE)
        two, twice, three = (pool.submit(insert, n) for n in (2, 1, 3))
        eventually(lambda: len(database._waiting) == 4)
        gate.set()
    assert (two.result(), three.result()) == (2, 3)
    with pytest.raises(exc.IntegrityError):
        twice.result()
    with database.read() as connection:
        assert set(connection.scalars(select(numbers))) == {1, 2, 3}


def test_write_that_arrives_during_a_transaction_is_committed_with_it(tmp_path):
    schema = Schema("numbers", numbers.metadata)
    database = Database("sqlite:///n.sqlite3", str(tmp_path), schema, logging.getLogger())
    began, gate = threading.Event(), threading.Event()

    def first(connection):
        connection.execute(numbers.insert(), {"n": 1})
        began.set()
        gate.wait(PATIENCE)

    def seen_inside_and_outside(connection):
        with database.read() as other:
            return [one.scalars(select(numbers)).all() for one in (connection, other)]

    with ThreadPoolExecutor(2) as pool:
        pool.submit(database.commit, first)
        assert began.wait(PATIENCE)
        second = pool.submit(database.commit, seen_inside_and_outside)
        eventually(lambda: len(database._waiting) == 2)
        gate.set()
    assert second.result() == [[1], []]
