#!/bin/sh
# Installs this checkout, with its pinned dependencies, into a new virtual environment.
set -eu
target=${1:?usage: install.sh FOLDER [EXTRAS]}
extras=${2-calendars,ccxt,notify,postgres,strategies}
source=$(cd "$(dirname "$0")/.." && pwd)

if [ -e "$target" ]; then
    echo "$target exists, and a gateway may be running from it; give a new folder" >&2
    exit 2
fi
# The service runs as another user.
umask 022
"${PYTHON:-python3}" -m venv "$target"
pinned() { "$target/bin/pip" install --quiet --no-cache-dir --constraint "$source/requirements.txt" "$@"; }
# The build tool comes first, so that it is pinned too.
pinned hatchling
pinned --no-build-isolation "$source${extras:+[$extras]}"
