#!/usr/bin/env bash
# What a user who is not root does with the Paceline that is installed under PREFIX.
set -euxo pipefail
prefix=$1
((EUID != 0))
[[ $(command -v paceline) == "$prefix/bin/paceline" ]]

paceline demo >demo.txt
grep 'corruption by rank 2' demo.txt
grep 'hsa_no_sdma cures the fault' demo.txt

paceline selftest --only machine --only tcp/healthy --only mpi/killed-rank

cat >job.c <<'END'
#include <mpi.h>
#include <paceline.h>
int main(void) {
  int one = 1, ranks = 0;
  MPI_Init(0, 0);
  paceline_region_begin("counting-ranks");
  MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  paceline_region_end();
  MPI_Finalize();
  return ranks != 2;
}
END
mpicc.openmpi -I "$prefix/include" job.c -o job
paceline trace -- mpirun.openmpi -n 2 --oversubscribe --mca pml ob1 --mca btl self,vader \
  --mca oob_tcp_if_include lo ./job 2>&1 | tee summary.txt
grep 'Traced 2 ranks' summary.txt
grep MPI_Allreduce summary.txt
if grep 'no telemetry' summary.txt; then exit 1; fi
paceline export paceline-trace -o trace.json
grep -q counting-ranks trace.json

zcat "$prefix/share/man/man1/paceline.1.gz" | cmp - <(paceline manual)
paceline completion bash | cmp - "$prefix/share/bash-completion/completions/paceline"
paceline completion zsh | cmp - "$prefix"/share/zsh/*/_paceline
[[ -r $prefix/share/doc/paceline/docs/install.md && -x $prefix/share/doc/paceline/examples/flaky.sh ]]

for name in aorta cloudai madengine; do
  [[ ! -e $prefix/bin/$name ]]
  cmp <("$prefix/libexec/paceline/links/$name" --help 2>&1) <(paceline "$name" --help 2>&1)
done
python3 "$prefix/libexec/paceline/links/aorta" triage list-patterns --version
