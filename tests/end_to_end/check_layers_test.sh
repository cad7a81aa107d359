#!/usr/bin/env bash
# Plants each kind of breach in a small tree, and expects check_layers.sh to name it.
set -euo pipefail
check=$(dirname "$0")/check_layers.sh
src=$(mktemp -d)
trap 'rm -r "$src"' EXIT
mkdir -p "$src"/{base,doors/aorta,doors/madengine/repository,cli}
interpreters=doors/madengine/repository/interpreters.cpp
echo 'run_captured({.arguments = {"sh"}});' >"$src/$interpreters"
echo 'driver::Run::reopen(folder).finish(); cloudai::write_reports(plan);' >"$src/doors/aorta/good.cpp"
"$check" "$src" base doors cli

while IFS='|' read -r file line; do
  echo "$line" >"$src/$file"
  if said=$("$check" "$src" base doors cli) || [[ $said != "$file:1:$line" ]]; then
    echo "the check missed \"$line\" in $file; it said: $said" >&2
    exit 1
  fi
  rm "$src/$file"
done <<BREACHES
base/up.h|#include "doors/aorta/recipe.h"
doors/aorta/bad.cpp|spawn({.arguments = words});
doors/aorta/bad.cpp|run_captured({.arguments = {"sinfo"}}, 60);
doors/aorta/bad.cpp|std::system("true");
doors/aorta/interpreters.cpp|run_captured({.arguments = {"sh"}});
doors/aorta/bad.cpp|launch::ask({.arguments = {"kubectl"}});
doors/aorta/bad.h|void log_in(const launch::ImageClient& client);
doors/aorta/bad.cpp|#include "launch/backends/client.h"
doors/aorta/bad.cpp|launch::make_backend(experiment)->submit(job, folder);
doors/aorta/bad.cpp|engine::run_to_end(journal, backend, observer);
doors/aorta/bad.cpp|engine::Journal::reopen(folder).end(0, outcome);
doors/aorta/bad.cpp|report::write_reports(state, result, folder);
doors/aorta/bad.cpp|report::remember_run(journal, result);
$interpreters|launch::ask({.arguments = {"kubectl"}});
BREACHES
