#!/usr/bin/env bash
# Installs mitmproxy, which records HAR files for TestHAR and is a baseline in
# internal/bench. It needs micromamba, because mitmproxy needs a recent Python.
set -euo pipefail
version=12.2.1
folder="${CROSSTALK_GATES_CACHE:-$HOME/.cache/crosstalk-gates}/mitmproxy"

[ "$(cat "$folder/.pins" 2>/dev/null)" = "$version" ] && exit
command -v micromamba >/dev/null || {
  printf '%s\n' "cannot install mitmproxy: micromamba is not on PATH" "hint: install micromamba, which fetches it from conda-forge" >&2
  exit 1
}
echo "installing $folder"
rm -rf "$folder"
mkdir -p "$(dirname "$folder")"
micromamba create -q -y -c conda-forge -p "$folder" "mitmproxy=$version"
echo "$version" >"$folder/.pins"
