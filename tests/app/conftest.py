import asyncio

import psycopg
import pytest
from sqlalchemy import make_url


@pytest.fixture
def postgres_admin(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def postgres_database(postgres_url, postgres_admin, worker_id):
    name = f"rematviz_test_{worker_id}"
    postgres_admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
    postgres_admin.execute(f"CREATE DATABASE {name}")
    return make_url(postgres_url).set(database=name).render_as_string(hide_password=False)


@pytest.fixture(params=["sqlite", "postgresql"])
def any_database(request, tmp_path):
    return (
        str(tmp_path / "db")
        if request.param == "sqlite"
        else request.getfixturevalue("postgres_database")
    )


@pytest.fixture(autouse=True)
def no_running_loop(request):
    """Once a worker has opened the browser, its loop counts as running, and a command could start none."""
    loop = asyncio._get_running_loop()
    if "browser" not in request.fixturenames:
        asyncio._set_running_loop(None)
    yield
    if loop:
        asyncio._set_running_loop(loop)
