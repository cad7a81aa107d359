#!/bin/sh
# Gives a trial of `paceline bisect --git` a checkout of its commit. The repository is only ever read.
#   prepare REPOSITORY KEEP [FILE PATH]... -- [BUILD...]   checks out and builds, unless that was done before
#   enter COMMAND...                                       runs a command in the checkout
set -eu
# Under a hook or an alias of git, these would lead every git command back to the user's own repository.
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY GIT_PREFIX
case ${PACELINE_CHECKOUTS:?} in
  /*) store=$PACELINE_CHECKOUTS ;;
  *) store=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/$PACELINE_CHECKOUTS ;;
esac
tree=$store/$PACELINE_COMMIT
export PACELINE_CHECKOUT="$tree"

fail() { echo "paceline: $*" >&2; exit 125; }

# Whether a relative path stays in the checkout. A commit may hold a link to any of the user's own folders.
# Every cd here starts with / or ./, since CDPATH could lead to those too.
is_inside() (
  folder=./$1
  while [ ! -d "$folder" ]; do folder=${folder%/*}; done
  case $(cd -P "$folder" && pwd)/ in "$(cd -P "$tree" && pwd)"/*) ;; *) exit 1 ;; esac
)

enter() {
  cd "$tree/$PACELINE_SUBFOLDER" || fail "this commit has no folder $PACELINE_SUBFOLDER"
  if [ "$1" = bash ] && ! command -v bash >/dev/null; then shift; set -- sh "$@"; fi
  exec "$@"
}

# Takes the submodules that the git folder $2 has, into the checkout $1.
add_submodules() (
  cd "./$1"
  [ -f .gitmodules ] || exit 0
  git config -f .gitmodules --name-only --get-regexp '\.path$' | while IFS= read -r key; do
    name=${key#submodule.}; name=${name%.path}
    path=$(git config -f .gitmodules "$key")
    from=$2/modules/$name
    [ -d "$from" ] || from=$2/../$path/.git
    if [ ! -d "$from" ] || [ ! -d "./$path" ] || ! is_inside "$path"; then continue; fi
    git config "submodule.$name.url" "$from"
    git -c protocol.file.allow=always submodule --quiet update --init --checkout -- "$path" </dev/null
    add_submodules "$path" "$from"
  done
)

check_out() {
  from=$repository
  if [ ! -e "$from" ]; then
    case $from in /*) fail "$(uname -n) has no $from; give --repository with a URL or path that it can reach" ;; esac
    from=$store/mirror
    (
      flock 8
      [ -d "$from" ] || { rm -rf "$from.new"; git clone -q --bare -- "$repository" "$from.new"; mv "$from.new" "$from"; }
      git -C "$from" cat-file -e "$PACELINE_COMMIT" 2>/dev/null ||
        git -C "$from" fetch -q origin "$PACELINE_COMMIT:refs/heads/paceline/$PACELINE_COMMIT"
    ) 8>"$from.lock"
  fi
  git clone -q --shared --no-checkout -o origin -- "$from" "$tree"
  cd "$tree"
  git cat-file -e "$PACELINE_COMMIT" 2>/dev/null || git fetch -q origin "$PACELINE_COMMIT"
  git remote set-url origin "$repository"
  if git grep -q '^[^#]*filter=lfs' "$PACELINE_COMMIT" -- '*.gitattributes'; then
    git lfs version >/dev/null || fail "this commit needs git-lfs, which $(uname -n) lacks"
    git lfs install --local --skip-repo >/dev/null
  fi
  git checkout -q --detach "$PACELINE_COMMIT"
  if [ "$from" != "$repository" ]; then git submodule --quiet update --init --recursive; else
    add_submodules . "$(git -C "$from" rev-parse --absolute-git-dir)"
  fi
}

case $PACELINE_COMMIT in
  '' | *[!0-9a-f]*) fail "PACELINE_COMMIT is no commit's hash; the job must not set it" ;;
esac
if [ "$1" = enter ]; then shift; enter "$@"; fi
repository=$2 keep=$3
shift 3
for program in git flock; do
  command -v $program >/dev/null || fail "--git needs $program on each node, and in the image if there is one"
done
export GIT_TERMINAL_PROMPT=0
mkdir -p "$store"
touch "$store"
exec 9>"$tree.lock"
flock 9
if [ -e "$tree.ready" ] && [ -d "$tree" ]; then touch "$tree.ready"; exit 0; fi
rm -rf "$tree" "$tree.ready"
# The checkouts that were used longest ago go, and so do those of bisections that have been idle for a week.
# shellcheck disable=SC2012
ls -t "$store" | sed -n 's/\.ready$//p' | tail -n "+$keep" | while read -r old; do
  rm -rf "${store:?}/$old.ready" "${store:?}/$old" || true
done
hex='[0-9a-f][0-9a-f][0-9a-f][0-9a-f]'
find "${store%/*}" -mindepth 1 -maxdepth 1 -name "bisect-$hex$hex$hex$hex" -mtime +7 -exec rm -rf {} + || true
trap '[ -e "$tree.ready" ] || rm -rf "$tree"' EXIT
check_out
while [ "$1" != -- ]; do
  is_inside "$(dirname "./$2")" || fail "$2 cannot be kept, as a link leads it out of this commit's checkout"
  mkdir -p "$(dirname "./$2")"
  rm -f "./$2"
  cp "$PACELINE_TRIAL_DIR/$1" "./$2"
  chmod +x "./$2"
  shift 2
done
shift
[ -d "$tree/$PACELINE_SUBFOLDER" ] || fail "this commit has no folder $PACELINE_SUBFOLDER"
[ $# -eq 0 ] || (enter "$@") 9>&-
touch "$tree.ready"
