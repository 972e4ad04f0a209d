# shellcheck shell=bash
# What `write` does with a release, inside the rig. `ids/NAME` gets the id of each run, and `printed`
# what the release itself prints for the command that each file is named after.
set -euo pipefail
root=$1
export CLAUDE_CONFIG_DIR=$root/tmp/claude TMPDIR=$root/tmp HOME=$root/home PATH=$root/bin:$PATH
export GIT_CONFIG_NOSYSTEM=1 GATEWAY_URL=$MOCK_URL/v1
state=$HOME/.local/state/relay
cd "$root/work"

note_id() { relay runs show last --json | python -c 'import json; print(json.load(open(0))["run_id"], end="")' >"../ids/$1"; }

# usage: run NAME EXIT_CODE ARGUMENT...
run() {
  local code=0
  relay run "${@:3}" >/dev/null || code=$?
  [ "$code" = "$2" ]
  note_id "$1"
}

# usage: kill_during NAME TASK ARGUMENT...
kill_during() {
  relay run "${@:3}" "$2; sleep 600" &
  until grep -qs "\"$1\"" "$state"/runs/*.log; do sleep 0.1; done
  sleep 1
  note_id "$1"
  kill -KILL $!
  wait $! || true
  sleep 4
}

echo "one" >kept.txt
git init --quiet --template= --initial-branch=main
git add --all
git -c user.name=User -c user.email=user@example.invalid commit --quiet --message Start
relay trust --yes

run succeeded 0 -p agent 'session first; say Hello; spend 12 0.25'
run resumed 0 --resume last 'session first; say Again; spend 3 0.5'
run failed 1 -p agent 'session broken; say Half; echo "it broke" >&2; exit 3'
run timed-out 1 -p agent --timeout 1s 'sleep 600'
run role 0 --role judge 'say "{\\\"fair\\\": true}"'
run http 0 -m gateway/small 'MOCK:SAY Over HTTP.'
run claude 0 -p claude --tools read 'MOCK:SAY From Claude Code.'
run fell-back 0 -m thrifty 'say "From the second target."'
run patch 0 -p agent --isolation patch 'echo two >>kept.txt; printf "\0\1" >binary; say Kept'
kill_during interrupted 'session interrupted; say "So far"' -p agent

printf '%s\n' \
  '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"user","version":"1"}}}' \
  '{"jsonrpc":"2.0","method":"notifications/initialized"}' \
  '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"greet","arguments":{"password":"hunter2-hunter2"}}}' |
  relay record --name greeting -- greeter
relay recordings export greeting -o "$HOME/greeting.json"

mkdir "$HOME/.gemini"
echo '{"theme": "dark"}' >"$HOME/.gemini/settings.json"
for host in claude codex gemini opencode pi; do
  env -u CLAUDE_CONFIG_DIR relay install "$host"
done

kill_during left-copy 'echo saved >rescued.txt; session left-copy' -p agent --isolation worktree

# Reading settles the last run and saves its copy, which is for a later relay to do.
cp -a "$state" "$TMPDIR/state"
print() { relay "$@" >"../printed/$*"; }
print runs list --json
for id in ../ids/*; do
  print runs show "$(cat "$id")" --json
  print runs logs "$(cat "$id")" --json
done
print recordings list --json
print recordings show greeting --json
relay lint
rm -r "$state"
mv "$TMPDIR/state" "$state"
