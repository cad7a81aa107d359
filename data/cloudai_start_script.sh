#!/bin/bash
# Starts a cloudai_sbatch_script.sh for one trial.
# Usage: ROOT FOLDER own|shared [FILE...]
#   FOLDER is the run's folder, relative to the results folder ROOT. With `shared` the script is that of
#   --single-sbatch. Each FILE is one that the job leaves in FOLDER, and that the trial is judged by.
root=$1 folder=$2 kind=$3
shift 3
run=$PACELINE_TRIAL_DIR/../../..

# The scripts spell out the path of ROOT, so a trial of any other run works on a copy that names its own folder.
if ! [[ $run -ef $root || $run/.. -ef $root/searches ]]; then
  copy=$PACELINE_TRIAL_DIR/cloudai
  # Where the old path needed no quotes, the new one must need none either.
  unsafe='[^[:alnum:]_./+=@-]'
  [[ $root != *' '* ]] || unsafe='[^[:alnum:]_./+=@ -]'
  if [[ $root =~ [\'\"\$\`\\%] || $copy =~ $unsafe ]]; then
    echo "cannot move the scripts of $root to $copy; use folders whose names need no quotes" >&2
    exit 126
  fi
  # A trial beyond the scenario's iterations repeats the first.
  [[ -d $root/$folder ]] || folder=${folder%/*}/0
  mkdir -p "$copy/metadata" "$copy/$folder/metadata" || exit 126
  shopt -s nullglob
  for file in "$root"/*.sh "$root"/pre_test/*/env_vars.sh "$root/$folder"/{*.sh,{pre,post}_test/*/env_vars.sh}; do
    target=$copy${file#"$root"}
    text=$(<"$file")
    text=${text//"$root"/$copy}
    mkdir -p "${target%/*}" && printf '%s\n' "$text" >"$target" || exit 126
  done
  root=$copy
fi

script=("$root/$folder/cloudai_sbatch_script.sh")
[[ $kind == own ]] || script=("$root/cloudai_sbatch_script.sh" "$folder")
(($# > 0)) || exec bash "${script[@]}"
bash "${script[@]}"
status=$?
for name; do
  file=$root/$folder/$name
  [[ ! -f $file ]] || ln -f "$file" "$PACELINE_TRIAL_DIR" 2>/dev/null || cp "$file" "$PACELINE_TRIAL_DIR"
done
exit $status
