"""Time every command and Python entry point beside its peer or floor. Run it on an idle machine."""

import argparse
from importlib import import_module

from benchmarks.timing import describe_machine

SUITES = ("scoring", "loaders", "synthesis", "baselines", "leaderboard", "scale")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; default: all")
suites = parser.parse_args().suites or SUITES
if unknown := set(suites) - set(SUITES):
    parser.error(f"no suite {min(unknown)!r}")
print(describe_machine())
for name in suites:
    import_module(f"benchmarks.{name}").main()
