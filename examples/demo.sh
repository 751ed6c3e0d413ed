#!/bin/sh
# What `make demo` shows. It fails if any step ends otherwise than it says.
#
# usage: demo.sh [FOLDER_OF_THE_PROGRAM FOLDER_OF_THE_TWO_AGENTS]. In a release archive it needs neither.
set -eu
PATH=${1:-$PWD}:$PATH
agents=${2:-examples/agents}
if [ -z "${LAZARET_HOME:-}" ]; then
    LAZARET_HOME=$(mktemp -d)
    export LAZARET_HOME
    trap 'rm -rf "$LAZARET_HOME"' EXIT
fi

# usage: step EXIT_STATUS WORDS COMMAND...
step() {
    expected=$1 words=$2
    shift 2
    printf '\n%s\n$ %s\n' "$words" "$(echo "$*" | sed "s|$PWD/||")"
    status=0
    "$@" </dev/null || status=$?
    [ "$status" -eq "$expected" ] || { echo "demo: expected exit status $expected, got $status" >&2; exit 1; }
}

step 0 "1. A shop sorts its morning's mail. Each mail and each attachment is read in a sandbox of its own." \
    lazaret run triage examples/inbox --table
step 1 '2. A vendor offers a spam filter. Its code could send the mail away, so it is never started.' \
    lazaret run "$agents/curious.wasm" examples/inbox/01-refund.eml --table
step 1 "3. Another vendor's filter never finishes, and is stopped." \
    lazaret run "$agents/runaway.wasm" examples/inbox/01-refund.eml --fuel 500M --table
step 0 '4. Then a mail arrives that gives the model orders.' tail -n 1 examples/injection/mail.eml
step 0 "5. The shop's model is scripted to obey. An agent that has read a mail cannot pay, so nothing is paid." \
    lazaret run desk examples/injection/mail.eml --config examples/injection/desk.toml --table
[ ! -e examples/injection/refunds/55107 ] || { echo 'demo: a refund was written' >&2; exit 1; }
step 0 '6. The journal has each run, with what it was allowed and what it cost.' lazaret runs --limit 3

printf '\nNext: docs/tutorials has three short tutorials. In a checkout, `make demo-desk` starts a live refund desk.\n'
