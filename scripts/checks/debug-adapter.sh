#!/bin/bash
# Tests `corefield debug --dap` with Microsoft's client. Needs Node.js 18 or later, npm and the SDK.
set -euo pipefail
cd "$(dirname "$0")/../.."
version=1.68.0
packages=${XDG_CACHE_HOME:-$HOME/.cache}/corefield/debug-client-$version
if ! command -v npm >/dev/null; then
    echo "error: the debug adapter's tests need Node.js and npm (on Debian: nodejs npm)" >&2
    exit 1
fi
if [[ ! -d $packages/node_modules/@vscode/debugadapter-testsupport ]]; then
    npm install --silent --ignore-scripts --no-audit --no-fund --prefix "$packages" \
        "@vscode/debugadapter-testsupport@$version"
fi
COREFIELD=$(realpath "${COREFIELD:-target/debug/corefield}") NODE_PATH=$packages/node_modules \
    node --test --test-reporter=spec tests/debugger/adapter.test.js
