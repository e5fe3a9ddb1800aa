#!/usr/bin/env bash
# What `convserve-server` and `scripts/run` mean in a page's examples: replace the page's server by
# one with these flags, on the page's ports, and return once it listens.
set -euo pipefail
case " $* " in *" -h "* | *" --help "* | *" --version "* | *" --check "*) exec "$PAGE_SERVER" "$@" ;; esac

[[ ! -f $PAGE_STATE/pid ]] || kill "$(<"$PAGE_STATE/pid")"
log=$(mktemp --tmpdir="$PAGE_STATE")
{
  # The lock is free once the server before has ended.
  flock --no-fork "$PAGE_STATE/lock" "$PAGE_SERVER" "$@" \
    --listen "$CONVSERVE_SERVER" --metrics-listen "$PAGE_METRICS" --log-level info &
  echo $! >"$PAGE_STATE/pid"
  wait $! || echo "ended with $?"
} >"$log" 2>&1 </dev/null &

until grep --quiet 'listening on\|^ended with' "$log"; do sleep 0.05; done
if grep --quiet '^ended with' "$log"; then
  rm "$PAGE_STATE/pid"
  cat "$log" >&2
  exit 1
fi
