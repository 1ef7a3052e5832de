#!/bin/sh
set -eu
next=$(awk -F. '{ print $1 "." $2 "." $3 + 1 }' VERSION)
echo "$next" >VERSION
{ printf '\n## %s\n' "$next"; git log --format='- %s'; } >>CHANGES.md
git diff --stat >&2
printf '{"version":"%s"}' "$next"
