#!/bin/sh
# One pick with curl and no JSON:  sh examples/pick.sh [URL]
# Set CELLSENSE_TOKEN if the cell needs a token and this machine is not a listed controller.
set -eu
url=${1:-http://127.0.0.1:8000}/api/v1

ask() { curl --silent --show-error --max-time 10 --header "Authorization: Bearer ${CELLSENSE_TOKEN:-}" "$@"; }

request_id=$$
reply=$(ask --request POST "$url/pipelines/pick/next?format=text&request_id=$request_id")
IFS=, read -r status echoed_id pick_id x_mm y_mm z_start_mm z_limit_mm score <<END
$reply
END
if [ "$status" != 1 ] || [ "$echoed_id" != "$request_id" ]; then
    echo "no pick: $reply" >&2
    exit 1
fi
echo "pick $pick_id at x $x_mm, y $y_mm, from z $z_start_mm down to $z_limit_mm (score $score)"

# A robot would move here, and report success or fail. Nothing was tried, so this pick must teach nothing.
ask --fail-with-body --request POST "$url/pipelines/pick/outcome?format=text&pick_id=$pick_id&result=aborted"
