#!/bin/sh
# What a user does with the unpacked .tar.gz. Where there is no grep, the shell is BusyBox's and has its own.
set -eux
cd "$HOME"

paceline demo --out demo >demo.txt
grep 'corruption by rank 2' demo.txt
grep 'hsa_no_sdma cures the fault' demo.txt

paceline report demo -o again.html
grep -q 'Chart.js' again.html
paceline bundle demo -o demo.tar.gz
paceline doctor >doctor.txt

cat >hang.yaml <<'END'
name: planted-hang
workload: race
ranks: 3
trace: true
hang_timeout: 3s
config: {iterations: 4, simulate_compute: false, inject: {kind: hang, rank: 1, iteration: 2}}
END
if paceline run hang.yaml --out hang; then exit 1; fi
paceline diagnose hang/trials/baseline/1/trace --json | grep '"kind": *"hang"'
paceline export hang/trials/baseline/1/trace -o hang.pftrace
paceline history | grep planted-hang

# A job gets no bundled library, traced or not, and no variable that leads to one.
for traced in '' --trace; do
  # shellcheck disable=SC2016
  paceline run $traced --out "plain$traced" -- sh -c 'cat /proc/$$/maps; export'
  grep 'export PATH' "plain$traced/trials/baseline/1/rank-0.out"
  if grep -E 'lib/paceline/|LD_LIBRARY_PATH' "plain$traced/trials/baseline/1/rank-0.out"; then exit 1; fi
done

[ "$1" = debian13 ] || exit 0
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm OMPI_MCA_mpi_yield_when_idle=1
mpirun --version | grep ' 5\.'
paceline trace --out mpi -- mpirun -n 3 --map-by :oversubscribe \
  paceline race --transport mpi --iterations 3 --set simulate_compute=false >mpi.txt 2>&1 || { cat mpi.txt && exit 1; }
grep 'on 3 ranks over mpi' mpi.txt
grep 'Traced 3 ranks' mpi.txt
grep MPI_Allreduce mpi.txt
