#!/usr/bin/env bash
# Installs the gateways, the servers that wrap an API and Keycloak, with the Python
# and Java that they need. It needs python3, micromamba and mvn.
set -euo pipefail
pins=$(cd "$(dirname "$0")" && pwd)/testdata/gateways
cache="${CROSSTALK_GATES_CACHE:-$HOME/.cache/crosstalk-gates}/gateways"
mkdir -p "$cache"
cd "$cache"

# stale FOLDER STAMP empties FOLDER and succeeds, unless it was finished with STAMP.
stale() {
  [ "$(cat "$1/.stamp" 2>/dev/null)" != "$2" ] || return 1
  echo "installing $cache/$1"
  rm -rf "$1"
}

require() {
  command -v "$1" >/dev/null && return
  printf '%s\n' "cannot install the gateways: $1 is not on PATH" "hint: install $2" >&2
  exit 1
}

for spec in python=3.12.15 openjdk=25.0.2; do
  if stale "${spec%=*}" "$spec"; then
    require micromamba "micromamba, which fetches $spec from conda-forge"
    micromamba create -q -y -c conda-forge -p "$cache/${spec%=*}" "$spec"
    echo "$spec" >"${spec%=*}/.stamp"
  fi
done

uv=uv==0.13.8
if stale uv "$uv"; then
  python/bin/python -m venv uv
  uv/bin/pip install -q --disable-pip-version-check "$uv"
  echo "$uv" >uv/.stamp
fi

export UV_PYTHON_DOWNLOADS=never UV_SYSTEM_CERTS=1
for list in "$pins"/*.txt; do
  name=$(basename "$list" .txt)
  stamp=$(cat "$list" python/.stamp | cksum)
  if stale "$name" "$stamp"; then
    uv/bin/uv venv -q --python python/bin/python "$name"
    uv/bin/uv pip install -q --python "$name/bin/python" -r "$list"
    echo "$stamp" >"$name/.stamp"
  fi
done

version=26.7.3
if stale "keycloak-$version" "$version"; then
  require mvn "Maven, which fetches Keycloak"
  mvn -q -B dependency:copy -Dartifact="org.keycloak:keycloak-quarkus-dist:$version:tar.gz" -DoutputDirectory="$cache"
  tar -xzf "keycloak-quarkus-dist-$version.tar.gz"
  rm "keycloak-quarkus-dist-$version.tar.gz"
  # Building once here takes that time off every start.
  JAVA_HOME=$cache/openjdk/lib/jvm "keycloak-$version/bin/kc.sh" build --db=dev-mem >/dev/null
  echo "$version" >"keycloak-$version/.stamp"
fi
