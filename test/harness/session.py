"""A PostgreSQL connection, over the installation's own libpq."""

import ctypes
import functools
import json
from ctypes import c_char_p, c_int, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from test.harness.install import pg_config

Row = tuple[str | None, ...]
NoticeProcessor = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)

CONNECTION_OK = 0
PGRES_FATAL_ERROR = 7
PG_DIAG_SQLSTATE = ord("C")

SIGNATURES: dict[str, tuple[Any, ...]] = {
    "PQconnectdb": (c_void_p, c_char_p),
    "PQstatus": (c_int, c_void_p),
    "PQerrorMessage": (c_char_p, c_void_p),
    "PQbackendPID": (c_int, c_void_p),
    "PQsetNoticeProcessor": (c_void_p, c_void_p, NoticeProcessor, c_void_p),
    "PQfinish": (None, c_void_p),
    "PQexec": (c_void_p, c_void_p, c_char_p),
    "PQresultStatus": (c_int, c_void_p),
    "PQresultErrorField": (c_char_p, c_void_p, c_int),
    "PQntuples": (c_int, c_void_p),
    "PQnfields": (c_int, c_void_p),
    "PQfname": (c_char_p, c_void_p, c_int),
    "PQftype": (c_int, c_void_p, c_int),
    "PQgetisnull": (c_int, c_void_p, c_int, c_int),
    "PQgetvalue": (c_char_p, c_void_p, c_int, c_int),
    "PQclear": (None, c_void_p),
}


@functools.cache
def libpq() -> ctypes.CDLL:
    library = ctypes.CDLL(str(Path(pg_config("libdir")) / "libpq.so.5"))
    for name, (returns, *takes) in SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = returns, takes
    return library


class SqlError(Exception):
    """An error from the server. `sqlstate` is empty if the connection failed."""

    def __init__(self, message: str, sqlstate: str = "") -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


@dataclass(frozen=True)
class Result:
    names: list[str]
    types: list[int]
    rows: list[Row]


class Session:
    """One backend. Values come back as text, and calls release the interpreter's lock."""

    def __init__(self, conninfo: str) -> None:
        self.notices: list[str] = []
        self._connection = libpq().PQconnectdb(f"{conninfo} client_encoding=UTF8".encode())
        if libpq().PQstatus(self._connection) != CONNECTION_OK:
            message = self._last_error()
            self.close()
            raise SqlError(message)
        self.pid: int = libpq().PQbackendPID(self._connection)
        self._on_notice = NoticeProcessor(lambda _, text: self.notices.append(text.decode()))
        libpq().PQsetNoticeProcessor(self._connection, self._on_notice, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        libpq().PQfinish(self._connection)
        self._connection = None

    def _last_error(self) -> str:
        return str(libpq().PQerrorMessage(self._connection).decode(errors="replace"))

    def query(self, sql: str) -> Result:
        """Runs one or several statements, and returns the result of the last."""
        pq = libpq()
        result = pq.PQexec(self._connection, sql.encode())
        try:
            if pq.PQresultStatus(result) == PGRES_FATAL_ERROR:
                sqlstate = pq.PQresultErrorField(result, PG_DIAG_SQLSTATE) or b""
                raise SqlError(f"{self._last_error()}in: {sql[:2000]}", sqlstate.decode())

            def cell(row: int, column: int) -> str | None:
                text: str = pq.PQgetvalue(result, row, column).decode()
                return None if not text and pq.PQgetisnull(result, row, column) else text

            columns = range(pq.PQnfields(result))
            return Result(
                [pq.PQfname(result, column).decode() for column in columns],
                [pq.PQftype(result, column) for column in columns],
                [tuple(cell(r, c) for c in columns) for r in range(pq.PQntuples(result))],
            )
        finally:
            pq.PQclear(result)

    def run(self, *statements: str) -> None:
        """Sends each statement on its own, as VACUUM and ALTER SYSTEM need."""
        for statement in statements:
            self.query(statement)

    def rows(self, sql: str) -> list[Row]:
        return self.query(sql).rows

    def value(self, sql: str) -> str:
        """The result of a query that gives one row of one column, which is not NULL."""
        ((value,),) = self.rows(sql)
        if value is None:
            raise SqlError(f"unexpected NULL from: {sql}")
        return value

    def record(self, sql: str) -> dict[str, str | None]:
        """The only row of a query, by column name."""
        result = self.query(sql)
        (row,) = result.rows
        return dict(zip(result.names, row, strict=True))

    def set(self, settings: dict[str, Any]) -> None:
        self.query(";".join(f"SET {name} = '{value}'" for name, value in settings.items()))

    def explain(self, sql: str, options: str = "ANALYZE, TIMING OFF") -> dict[str, Any]:
        plan: dict[str, Any] = json.loads(self.value(f"EXPLAIN (FORMAT JSON, {options}) {sql}"))[0]
        return plan
