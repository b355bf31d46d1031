#!/usr/bin/env bash
# Runs every suite, also after one has failed, and ends with what each took.
cd "$(dirname "$0")/.." || exit

results=() status=0
suite() {
  local started=$SECONDS verdict=passed
  npm run "$@" || { verdict=FAILED status=1; }
  results+=("$verdict in $((SECONDS - started)) s: npm run $*")
}

suite lint
suite test
suite test:system
suite test:sites
suite test:ui
suite drill
suite test:install
suite test:install -- --git
suite test:image
suite chaos -- --seed 1 --operations 40
suite chaos -- --break
suite test:stress

printf '%s\n' "${results[@]}"
exit $status
