"""What `--sandbox` adds to a run in a repository, with the default settings and a CLI that answers at once."""

import shutil
from collections.abc import Iterator

from sandbox import Sandbox
from table import Row, Target, check, interleaved, timed

# Codex is the only CLI that is started twice, the first time to try its own sandbox.
ONE_START = {"RELAY_CODEX_NEST_SANDBOX": "0"}
BARE = "bwrap --unshare-user --unshare-pid --ro-bind / / --dev /dev --proc /proc cat /dev/null"


def measure(box: Sandbox) -> Iterator[Row]:
    (box.root / "bin/bwrap").symlink_to(shutil.which("bwrap") or "bwrap")
    box.run(["git", "init", "--quiet"])
    for name in (".ssh/id", ".aws/credentials", ".claude/.credentials.json", ".codex/auth.json"):
        box.write(f"home/{name}", "{}")

    def run(*flags: str, **variables: str) -> float:
        took, outcome = box.time_relay("run", "--json", *flags, "it", **variables)
        check(outcome["output"] == "did it", outcome)
        return took

    def bare() -> float:
        return timed(lambda: box.run(BARE.split()))[0]

    plain, confined, probed, alone = interleaved(
        100, run, lambda: run("--sandbox", **ONE_START), lambda: run("--sandbox"), bare, warm_up=5
    )
    yield Row("Added by `--sandbox`", confined - plain, "ms", ("the run without it", plain), Target(10))
    yield Row("The same beside bubblewrap", confined - plain, "ms", ("`bwrap` with no path rules", alone))
    yield Row("The same with Codex's trial start", probed - plain, "ms", ("the run without it", plain))
