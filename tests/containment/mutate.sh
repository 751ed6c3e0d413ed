#!/usr/bin/env bash
# Applies each patch in `mutations` to a copy of the source, and shows an attack that then succeeds.
#
# usage: mutate.sh TARGET_FOLDER
set -euo pipefail

export CARGO_TARGET_DIR=$1
copy=$1/mutations
rm -rf "$copy" && mkdir -p "$copy"
trap 'rm -rf "$copy"' EXIT
# The copy shares the target folder. A setting of its own gives the patched kernel, and all that links it,
# other file names, so that no later build takes them for up to date.
apart='profile.dev.package.lazaret-kernel.debug=false'
git ls-files --cached --others --exclude-standard | tar --create --files-from - | tar --extract --touch --directory "$copy"
cd "$copy"

printf '%-26s%-20s%s\n' 'DEFENCE REMOVED' 'ATTACKS SUCCEEDED' 'THE FIRST'
for patch in tests/containment/mutations/*.patch; do
    patch --quiet --strip 1 --input "$patch"
    LAZARET_MUTATION=$(basename "$patch" .patch) cargo test --locked --workspace --test containment --quiet \
        --config "$apart" -- a_patched_build --ignored --nocapture | grep ' of '
    patch --quiet --strip 1 --reverse --input "$patch"
done
