"""Reading a log from PostgreSQL, compared with exporting it first."""

import os
import shlex
import statistics
import sys

import polars as pl
import psutil
from inputs import DATA_DIRECTORY, ensure_log
from timing import measure_command, print_header, print_row

from helpers.postgres import get_missing_reason, run_postgres

_MAX_ROW_COUNT = 10_000_000
_READ_SCRIPT = "import sys, howdah; howdah.read(sys.argv[1])"


def _load_table(server, log_path, row_count):
    """Create the table `log` in a new database, and return the database's name and row count."""
    frame = pl.read_csv(log_path, separator="\t", has_header=False, n_rows=row_count)
    id_type = "text" if frame.dtypes[0] == pl.String else "bigint"
    database, csv_path = server.create_database(), DATA_DIRECTORY / "database-load.csv"
    frame.write_csv(csv_path, include_header=False)
    server.run_sql(
        f"""CREATE UNLOGGED TABLE log (
            user_id {id_type}, item_id {id_type}, rating real, timestamp bigint);
        \\copy log FROM '{csv_path}' CSV
        VACUUM ANALYZE log""",
        database,
    )
    csv_path.unlink()
    return database, frame.height


def _read_cpu_seconds(server):
    """Sum over finished commands and finished server backends."""
    server_pid = int((server.directory / "data/postmaster.pid").read_text().split()[0])
    times = os.times(), psutil.Process(server_pid).cpu_times()
    return sum(entry.children_user + entry.children_system for entry in times)


def compare_database_reading(options):
    """Reading up to ten million rows from PostgreSQL, compared with COPY and reading its file."""
    if reason := get_missing_reason():
        sys.exit(f"This suite {reason}.")
    columns = "COPY, then read the file", "read the table", "relative time", "relative CPU time"
    print_header("Reading from PostgreSQL", "input", *columns)
    export_path = DATA_DIRECTORY / "database-export.csv"
    with run_postgres() as server:
        for name in options.inputs or ("movies",):
            database, row_count = _load_table(server, ensure_log(name, options), _MAX_ROW_COUNT)
            url, read = server.format_url(database), [sys.executable, "-c", _READ_SCRIPT]
            copy = [server.bin_directory / "psql", "-Xc", "COPY log TO STDOUT CSV HEADER", url]
            steps = [*copy, "--output", export_path], [*read, export_path]
            script = " && ".join(shlex.join(map(str, step)) for step in steps)
            commands = {"file": ["sh", "-c", script], "table": [*read, url]}
            measure_command(commands["table"])  # compiles the kernels
            runs = {key: [] for key in commands}
            for key in [*commands] * options.runs:
                start_seconds = _read_cpu_seconds(server)
                measurement = measure_command(commands[key])
                runs[key].append((measurement, _read_cpu_seconds(server) - start_seconds))
            (file, file_cpu), (table, table_cpu) = map(statistics.median_low, runs.values())
            print_row(
                f"{name}, {row_count:,} rows",
                f"{file}, {file_cpu:.2f} CPU s",
                f"{table}, {table_cpu:.2f} CPU s",
                f"{table.seconds / file.seconds:.2f}",
                f"{table_cpu / file_cpu:.2f}",
            )
            export_path.unlink()
