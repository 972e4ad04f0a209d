"""usage: check.py packages|cargo FOLDER TOOLS NPM

Uses an installed relay as a newcomer would. .ci/check-install starts it, as an ordinary user inside tests/rig/run.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

WAY, FOLDER, TOOLS, NPM = sys.argv[1], *map(Path, sys.argv[2:5])
HOME = Path.home()
COPY = HOME / ".local/share/relay/bin/relay"

Command = Sequence[str | Path]


def run(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=600)
    assert done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


def set_up() -> None:
    assert os.geteuid() != 0 and not shutil.which("relay")
    folder = HOME / "tools"
    folder.mkdir()
    # Single tools, because a system folder may hold the developer's own agent CLIs.
    links = {name: Path("/usr/bin", name) for name in ["bwrap", "gzip", "realpath", "sha256sum", "tar"]}
    links |= {name: TOOLS / "py/bin" / name for name in ["pipx", "uv", "uvx"]}
    links |= {name: NPM / f"{name}-cli.js" for name in ["npm", "npx"]}
    links |= {"pnpm": TOOLS / "node_modules/.bin/pnpm"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    os.environ["PATH"] += f":{folder}"
    os.environ.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(TOOLS / "wheels"), PIPX_DEFAULT_BACKEND="pip")
    os.environ.update(UV_OFFLINE="1", UV_PYTHON=sys.executable)
    run("git", "init", "--quiet", HOME / "project")
    os.chdir(HOME / "project")


def delegates(*relay: str | Path) -> None:
    """The role and the manifest are bundled, so this also shows that the binary holds them."""
    answer = run(*relay, "run", "--provider", "codex", "--role", "reviewer", "MOCK:SAY Installed.")
    assert answer == "Installed.", answer


def above_relay(pid: int) -> list[str] | None:
    """Names each process from this one down to relay, if it leads there."""
    name = Path(f"/proc/{pid}/comm").read_text().split()[0]
    if name == "relay":
        return []
    for child in subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split():
        if (below := above_relay(int(child))) is not None:
            print(f"  {name} stays, with {int(run('ps', '-o', 'rss=', str(pid))) // 1024} MiB resident")
            return [name, *below]
    return None


def serves(command: Command, above: Sequence[str] = ()) -> None:
    """Starts an MCP server as a host does, delegates a task, and sees which processes stand in between."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def send(**message: Any) -> None:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        def call(method: str, **params: Any) -> Any:
            send(id=method, method=method, params=params)
            assert server.stdout
            return next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == method)["result"]

        call("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "check", "version": "1"})
        send(method="notifications/initialized")
        result = call("tools/call", name="delegate", arguments={"provider": "codex", "task": "MOCK:SAY Served."})
        assert result["structuredContent"]["output"] == "Served.", result
        # Some shells become the last command that they run, and some wait for it.
        found = above_relay(server.pid)
        assert found in ([[*above], [*above, "sh"]] if above else [[]]), found
    assert server.returncode == 0


def register(*relay: str | Path) -> list[str]:
    run(*relay, "install", "claude", "--project")
    entry = json.loads(Path(".mcp.json").read_text())["mcpServers"]["relay"]
    return [entry["command"], *entry["args"]]


def answers_through_pi() -> None:
    answer = run("pi", "-p", "--model", "relay-claude/claude-opus-5-5", "MOCK:SAY Through pi.")
    assert answer == "Through pi.", answer


def check_installed(way: str, relay: Path) -> None:
    print(way, flush=True)
    command = register(relay)
    assert command[0] != str(COPY) and not COPY.exists(), command
    serves([relay, "mcp"])
    assert run(command[0], "--version") == run(relay, "--version")


def check_cached(way: str, relay: Command, above: Sequence[str], cache: Path, with_pi: bool = False) -> None:
    print(way, flush=True)
    command = register(*relay)
    assert command == [str(COPY), "mcp"], command
    serves([*relay, "mcp"], above)
    if with_pi:
        run(*relay, "install", "pi")
    shutil.rmtree(cache)
    serves(command)
    if with_pi:
        answers_through_pi()
    COPY.unlink()


def answer_dns(server: socket.socket) -> None:
    """Gives 127.0.0.1 as the IPv4 address of unlisted.test, and no other."""
    address = bytes.fromhex("c00c 0001 0001 00000000 0004 7f000001")
    while True:
        query, client = server.recvfrom(512)
        question = query[12 : query.index(0, 12) + 5]
        count = int(question == b"\x08unlisted\x04test\0\0\1\0\1")
        server.sendto(query[:2] + bytes([0x81, 0x80, 0, 1, 0, count, 0, 0, 0, 0]) + question + address * count, client)


def check_lookups(relay: Path, is_static: bool) -> None:
    """A static relay must load no module, and so must work though its machine names only missing ones."""
    print("looking up hosts and the user" + ("" if is_static else ", with the usual modules, as relay is not static"))
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("127.0.0.1", 53))
    threading.Thread(target=answer_dns, args=[server], daemon=True).start()
    files = {
        "nsswitch.conf": "hosts: missing\npasswd: missing\n" if is_static else "hosts: files dns\npasswd: files\n",
        "hosts": "127.0.0.1 listed.test\n",
        "resolv.conf": "nameserver 127.0.0.1\n",
        "passwd": f"newcomer:x:{os.getuid()}:{os.getgid()}::{HOME}/listed:/bin/sh\n",
    }
    enclosed: list[str | Path] = ["bwrap", "--dev-bind", "/", "/"]
    for name, text in files.items():
        (HOME / name).write_text(text)
        enclosed += ["--ro-bind", HOME / name, Path("/etc", name).resolve()]

    for host in ["listed.test", "unlisted.test"]:
        endpoint = "LMSTUDIO_ENDPOINT=" + os.environ["MOCK_URL"].replace("127.0.0.1", host)
        homeless = [*enclosed, "env", "-u", "HOME", endpoint, relay]
        answer = run(*homeless, "run", "--model", "lmstudio/mock-model", "MOCK:SAY Found.")
        assert answer == "Found.", answer
    assert (HOME / "listed/.local/state/relay/relay.db").exists()


def check_packages() -> None:
    [archive], [wheel], [tarball] = (list(FOLDER.glob(pattern)) for pattern in ["*.tar.gz", "*.whl", "*.tgz"])
    assert run("sha256sum", "--check", "SHA256SUMS", cwd=FOLDER).count(": OK") == 3
    with tarfile.open(tarball) as package:
        manifest = json.load(package.extractfile("package/package.json") or sys.exit("no package.json"))
    assert not {"scripts", "dependencies", "optionalDependencies"} & manifest.keys()

    prefix = HOME / "unpacked"
    prefix.mkdir()
    run("tar", "-xzf", archive, "--strip-components", "1", "-C", prefix)
    check_installed("the archive", prefix / "bin/relay")
    assert "--provider" in (prefix / "share/man/man1/relay-run.1").read_text().replace("\\", "")
    complete = '. "$0"; COMP_WORDS=(relay doc) COMP_CWORD=1; _relay relay doc relay; echo "${COMPREPLY[@]}"'
    assert run("bash", "-c", complete, prefix / "share/bash-completion/completions/relay") == "doctor"
    check_lookups(prefix / "bin/relay", is_static="manylinux" in wheel.name)

    run("npm", "install", "--global", "--ignore-scripts", "--prefix", HOME / "npm prefix", tarball)
    check_installed("npm install --global", HOME / "npm prefix/bin/relay")
    run("pipx", "install", wheel)
    check_installed("pipx install", HOME / ".local/bin/relay")
    assert (HOME / ".local/share/man/man1/relay.1").exists()
    run("pipx", "uninstall", "relay-delegate")
    run("uv", "tool", "install", wheel)
    check_installed("uv tool install", HOME / ".local/bin/relay")

    # Each cache is moved, so that relay must know it by more than its place under ~/.cache.
    caches = HOME / "moved"
    os.environ.update(UV_CACHE_DIR=f"{caches}/uv", PIPX_HOME=f"{caches}/pipx", PNPM_CONFIG_CACHE_DIR=f"{caches}/pnpm")
    run("uv", "tool", "uninstall", "relay-delegate")
    check_cached("npx", ["npx", "--yes", f"file:{tarball}"], ["npm"], HOME / ".npm", with_pi=True)
    check_cached("pnpm dlx", ["pnpm", "--silent", "dlx", f"file:{tarball}"], ["pnpm"], caches / "pnpm")
    check_cached("bunx", ["bunx", f"relay-delegate@{tarball}"], ["bunx"], HOME / ".bun")
    check_cached("pipx run", ["pipx", "run", "--spec", wheel, "relay-delegate"], [], caches / "pipx")
    check_cached("uvx", ["uvx", "--from", wheel, "relay-delegate"], ["uv"], caches / "uv")
    print("npx, which only finds the command")
    serves(["sh", "-c", f"exec \"$(npx --yes --package {tarball} -c 'command -v relay')\" mcp"])


def main() -> None:
    set_up()
    if WAY == "packages":
        check_packages()
    else:
        delegates(FOLDER / "bin/relay")
        run(FOLDER / "bin/relay", "install", "pi")
        answers_through_pi()


main()
