#!/bin/sh
# What `make demo` shows. It fails if any step ends otherwise than it says.
set -eu
target=$1
PATH=$target/debug:$PATH

# usage: step EXIT_STATUS TITLE COMMAND...
step() {
    expected=$1 title=$2
    shift 2
    printf '\n== %s\n$ %s\n' "$title" "$(echo "$*" | sed "s|$PWD/||")"
    status=0
    "$@" </dev/null || status=$?
    [ "$status" -eq "$expected" ] || { echo "demo: expected exit status $expected, got $status" >&2; exit 1; }
}

for agent in curious runaway; do
    CARGO_TARGET_DIR=$target/guests lazaret build "examples/agents/$agent" --out "$target/$agent.wasm"
done

step 0 'An inbox is triaged. The last mail has a broken PDF, and the rest of it is still read.' \
    lazaret run triage examples/inbox
step 1 'A "spam filter" that would send the mail away is refused before it is compiled.' \
    lazaret run "$target/curious.wasm" examples/inbox/01-refund.eml
step 1 'An agent that never finishes is stopped.' \
    lazaret run "$target/runaway.wasm" examples/inbox/01-refund.eml --fuel 500M
step 0 'A desk has its clerk read the mail, and looks the order up. The model is scripted.' \
    lazaret run desk examples/inbox/01-refund.eml --config examples/trees/desk.toml --trace
step 0 'Two accounts are compared, and a caveat names the branch that failed. The model is scripted.' \
    lazaret run compare --config examples/trees/compare.toml --trace
step 0 'A quick planner is raced against a careful one. The models are scripted.' \
    lazaret run plan --config examples/trees/race.toml --trace
step 0 'A mail tells the model to refund 900 euros. The model is scripted to obey, and nothing is paid.' \
    lazaret run desk examples/injection/mail.eml --config examples/injection/desk.toml --trace
[ ! -e examples/injection/refunds/55107 ] || { echo 'demo: a refund was written' >&2; exit 1; }

run=$(lazaret run plan --config examples/trees/race.toml --record | grep -o '"run":"[^"]*' | head -n 1 | cut -d '"' -f 4)
step 0 'The race was run again with --record. It replays with no config and no model, to the same fuel.' \
    lazaret replay "$run"
step 0 'The journal lists the runs.' lazaret runs --limit 5
step 0 'Its audit is one chain.' lazaret audit verify
