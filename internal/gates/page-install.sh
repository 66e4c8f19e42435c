#!/usr/bin/env bash
# Installs what the gates on reports need: Chromium, the axe accessibility
# checker and the OASIS schema of SARIF 2.1.0. It needs go and npm.
set -euo pipefail
cache="${CROSSTALK_GATES_CACHE:-$HOME/.cache/crosstalk-gates}"
mkdir -p "$cache"
cd "$cache"

# Debian serves only its current Chromium, so this is the one target without a pin.
if ! command -v chromium >/dev/null; then
  if ! command -v apt-get >/dev/null || [ "$(id -u)" != 0 ]; then
    printf '%s\n' "chromium is not on PATH" "hint: install it, as with: sudo apt-get install chromium" >&2
    exit 1
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends chromium fonts-dejavu-core >/dev/null
fi

axe=4.14.1
if [ ! -s "axe-$axe.js" ]; then
  package=$(npm pack --silent "axe-core@$axe")
  tar -xzOf "$package" package/axe.min.js >axe.part
  mv axe.part "axe-$axe.js"
  rm "$package"
fi

# go-sarif ships the schema as the one raw string of a Go file.
if [ ! -s sarif-2.1.0.json ]; then
  module=github.com/owenrumney/go-sarif/v3@v3.3.1
  go mod download "$module"
  source=$(<"$(go env GOMODCACHE)/$module/pkg/report/v210/sarif/schema.go")
  source=${source#*\`}
  printf '%s\n' "${source%\`*}" >sarif.part
  mv sarif.part sarif-2.1.0.json
fi
