#!/usr/bin/env bash
# Installs the other engines' servers, outside the repository.
# Needs Linux, go, npm, micromamba and a C++ compiler. Safe to run again.
set -euo pipefail
cd "$(dirname "$0")"
cache=${PEERS_CACHE:-$HOME/.cache/peers}

# Install scripts stay off: Restate's package reports installs through one.
npm_install() { npm install --ignore-scripts --no-audit --no-fund --no-update-notifier --save-exact --prefix "$cache/$1" "${@:2}"; }

for version in 1.7.12 1.8.1; do npm_install "restate-$version" "@restatedev/restate-server@$version"; done

npm_install langgraph @langchain/langgraph@1.7.5 @langchain/core@1.5.0 \
  @langchain/langgraph-checkpoint-sqlite@1.0.4 better-sqlite3@12.11.1
if [[ ! -f $cache/langgraph/node_modules/better-sqlite3/build/Release/better_sqlite3.node ]]; then
  npm_config_build_from_source=true npm rebuild --prefix "$cache/langgraph" better-sqlite3
fi

if [[ ! -x $cache/conda/bin/temporal ]]; then
  micromamba create -y -q -p "$cache/conda" --override-channels -c conda-forge temporalio-cli=1.7.0 redis-server=8.8.0
fi

# PostgreSQL comes from Debian, not the cache: it must run as an ordinary user,
# who cannot read a cache under root's home.
if [[ ! -x $(pg_config --bindir 2>/dev/null)/initdb ]]; then
  apt-get update
  apt-get install -y postgresql
fi
