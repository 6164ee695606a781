"""Runs each of its arguments' statements as an application would, and prints the rows as JSON.

usage: psycopg_client.py CONNINFO prepared|unprepared STATEMENT PARAMETERS-AS-JSON

The statement is run once for each list of parameters, by turns in text and in binary.
"""

import json
import sys

import psycopg

conninfo, how, sql, parameters = sys.argv[1:]
with psycopg.connect(conninfo, autocommit=True) as connection:
    answers = [
        connection.execute(sql, values, prepare=how == "prepared", binary=number % 2).fetchall()
        for number, values in enumerate(json.loads(parameters))
    ]
    (reused,) = connection.execute(
        "SELECT max(generic_plans) FROM pg_prepared_statements"
    ).fetchone()
print(json.dumps({"answers": answers, "generic_plans": reused}, default=str))
