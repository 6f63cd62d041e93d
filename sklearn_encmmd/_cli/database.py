"""DuckDB, set up so that it fetches nothing and prints nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import duckdb


@cache
def _database() -> duckdb.DuckDBPyConnection:
    offline = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    return duckdb.connect(config={**offline, "temp_directory": ""})


@contextmanager
def connect() -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a connection. The user's text reaches it only as data, and never as SQL."""
    with _database().cursor() as connection:
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        try:
            yield connection
        except RuntimeError as error:
            if isinstance(error.__context__ or error.__cause__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
