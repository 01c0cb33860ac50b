import psycopg
import pytest
from sqlalchemy import make_url


@pytest.fixture
def postgres_admin(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def postgres_database(postgres_url, postgres_admin):
    postgres_admin.execute("DROP DATABASE IF EXISTS rematviz_test WITH (FORCE)")
    postgres_admin.execute("CREATE DATABASE rematviz_test")
    return (
        make_url(postgres_url).set(database="rematviz_test").render_as_string(hide_password=False)
    )


@pytest.fixture(params=["sqlite", "postgresql"])
def any_database(request, tmp_path):
    return (
        str(tmp_path / "db")
        if request.param == "sqlite"
        else request.getfixturevalue("postgres_database")
    )
