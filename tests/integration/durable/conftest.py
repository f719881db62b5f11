import os

import pytest


@pytest.fixture(params=["sqlite", "postgres"])
def new_store(request, tmp_path):
    """Gives the address of an empty store, each time it is called."""

    def new():
        name = f"runs_{os.urandom(6).hex()}"
        if request.param == "sqlite":
            return str(tmp_path / f"{name}.db")
        import psycopg

        url = request.getfixturevalue("postgres_url")
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{url}&options=-csearch_path%3D{name}"

    return new
