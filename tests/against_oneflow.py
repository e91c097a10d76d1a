"""Runs the op rows in real OneFlow, and lists where ofjax differs for no stated reason.

    python tests/against_oneflow.py PYTHON_WITH_ONEFLOW [TABLE ...]

A call that OneFlow refuses, or aborts on, is left to PyTorch's judgement. So are aliasing, and
second derivatives, of which OneFlow 0.9.0 has few.
"""

import argparse
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import oneflow as flow
from harness.outcome import assert_same_outcome, eager_outcome
from op_tables import cases

SECONDS_FOR_A_CALL = 20


def calls_in(tables):
    return [call for case in cases(*tables) for call in case.sample(case.width(), salt="numpy")]


def outcome_or_none(call):
    try:
        seen = eager_outcome(flow, call, call.case.op, second_order=False)
    except Exception:
        return None
    return {name: array for name, array in seen.items() if "after a write" not in name}


def record(tables, folder):
    """In real OneFlow: write a file for each call that has none. An abort leaves it empty."""
    for number, call in enumerate(calls_in(tables)):
        if not (path := folder / str(number)).exists():
            path.touch()
            signal.alarm(SECONDS_FOR_A_CALL)
            path.write_bytes(pickle.dumps(outcome_or_none(call)))
    os._exit(0)


def oneflows_outcomes(python, tables, count):
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name, str(number)) for number in range(count)]
        command = [python, "-E", Path(__file__).resolve(), python, *tables, "--record", name]
        done = 0
        while done < count:
            ran = subprocess.run(command, capture_output=True, text=True, errors="replace")
            done, before = sum(path.exists() for path in paths), done
            if done == before:
                sys.exit(ran.stderr)
        return [pickle.loads(data) if (data := path.read_bytes()) else None for path in paths]


def difference(call, theirs):
    ours = outcome_or_none(call)
    if ours is None:
        return "OneFlow accepts this"
    try:
        assert_same_outcome(ours, theirs, call.case.tolerance)
    except AssertionError as error:
        return " ".join(str(error).split())[:400]
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.record:
        record(options.tables, options.record)
    calls, tally = calls_in(options.tables), Counter()
    for call, theirs in zip(calls, oneflows_outcomes(options.python, options.tables, len(calls))):
        if theirs is None:
            tally["not run by OneFlow"] += 1
        elif (found := difference(call, theirs)) is None:
            tally["alike"] += 1
        elif call.case.unlike_oneflow:
            tally["unlike for a stated reason"] += 1
        else:
            tally["unexplained"] += 1
            print(f"{call}{' strided' * call.is_strided}: {found}")
    print(", ".join(f"{count} {verdict}" for verdict, count in tally.most_common()))
    sys.exit(bool(tally["unexplained"]))


if __name__ == "__main__":
    main()
