#!/bin/bash
# Makes console/node_modules, with the compiler and the linter, unless it is up to date.
source "$(dirname "$0")/common.sh"

made=console/node_modules/made-$(content_key <console/package-lock.json)
[[ ! -e $made ]] || exit 0

say "Making console/node_modules"
npm ci --prefix console --ignore-scripts --prefer-offline --loglevel=error
touch "$made"
