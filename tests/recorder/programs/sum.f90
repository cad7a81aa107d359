program sum
  use mpi
  implicit none
  integer :: error, request
  double precision :: out(5) = 1, in(5)
  call MPI_Init(error)
  call MPI_Allreduce(out, in, 5, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Ibarrier(MPI_COMM_WORLD, request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call MPI_Finalize(error)
end program
