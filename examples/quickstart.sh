#!/usr/bin/env bash
# usage: quickstart.sh [TASK]
# Builds relay and delegates a task to the first backend that is ready. With none, it sets up a
# small local model. It never uses an API that is paid by the token.
# RELAY_BIN, the full path of a built relay, skips the build.
set -euo pipefail
cd "$(dirname "$0")/.."

task=${1:-Write a Python function that reverses a string. Reply with the code, and create no file.}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/relay/local-model

say() { echo "==> $*" >&2; }
fail() {
  echo "error: $*" >&2
  exit 1
}

if [ -n "${RELAY_BIN:-}" ]; then
  relay=("$RELAY_BIN")
else
  command -v cargo >/dev/null || fail "relay is built with Rust; install it from https://rustup.rs"
  say "Building relay"
  # A debug build takes a fraction of the time, and `cargo test` reuses it.
  cargo build --locked
  relay=(cargo run --locked --quiet --)
fi

scratch=$(mktemp -d)
server=
clean_up() {
  [ -z "$server" ] || { kill "$server" && wait "$server"; } 2>/dev/null || true
  rm -rf "$scratch"
}
trap clean_up EXIT
git init --quiet "$scratch/work"

delegate() {
  say "relay run --provider $1 \"$task\""
  "${relay[@]}" run --provider "$1" --workdir "$scratch/work" -- "$task" </dev/null
}

# Agent CLIs, and a llama.cpp server that is running already.
ready=$("${relay[@]}" models --json | awk -F '"' '
  /^    "id":/ { id = $4 }
  /^    "transport":/ { wanted = $4 == "cli" || id == "llamacpp" }
  /^    "ready": true/ && wanted { print id }')
for provider in $ready; do
  delegate "$provider" && exit
  say "$provider did not answer, so on to the next"
done

say "No backend is ready, so a small open model will run on this machine, from $cache"
examples/local-model/setup.sh "$cache"
log=$scratch/server.log
: >"$log"
"$cache/llama-server" --model "$cache/model.gguf" --host 127.0.0.1 --port 0 --temp 0 >>"$log" 2>&1 &
server=$!
until address=$(grep -o 'server is listening on http://[0-9.:]*' "$log"); do
  kill -0 "$server" 2>/dev/null || fail "llama-server stopped: $(tail -n 20 "$log")"
  sleep 0.2
done
LLAMACPP_ENDPOINT=${address##* } delegate llamacpp
say "That model is tiny. For real work, \`relay doctor\` says how to set up a stronger backend."
