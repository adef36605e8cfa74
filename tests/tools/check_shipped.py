"""Checks that what `tidemark ship` printed is one entry for each row of the CSV, whole and at the row's own time."""

import csv
import json
import sys
from datetime import UTC, datetime
from pathlib import Path


def row_time(row: dict[str, str]) -> datetime:
    return datetime.strptime(row["TIMESTAMP"], "%Y%m%d%H%M%S.%f").replace(tzinfo=UTC)


def entry_time(timestamp: str) -> datetime:
    """Without the digits below the millisecond, which come from the row's identity."""
    time = datetime.fromisoformat(timestamp)
    return time.replace(microsecond=time.microsecond // 1000 * 1000)


def main() -> None:
    rows, printed = (Path(name).read_text(encoding="utf-8") for name in sys.argv[1:])
    expected = [(row_time(row), row["EVENT_TYPE"], row) for row in csv.DictReader(rows.splitlines())]
    shipped = [
        (entry_time(entry["timestamp"]), entry["labels"]["event_type"], json.loads(entry["line"]))
        for entry in map(json.loads, printed.splitlines())
    ]
    if shipped != expected:
        sys.exit(f"for the rows\n{rows}tidemark ship printed\n{printed or 'nothing'}")


if __name__ == "__main__":
    main()
