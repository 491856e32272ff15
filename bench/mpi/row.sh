#!/bin/bash
# One row of the comparison with Open MPI, on this machine alone.
# usage: bench/mpi/row.sh PROGRAM shm|tcp RANKS [FLAGS OF PROGRAM]
# Over TCP each rank is a pretend node. OMPI_MCA_* variables pass through to Open MPI.
set -euo pipefail

case ${2-}:${3-} in
shm:[1-9]*) way=(--mca btl "vader,self" --mca pml ob1) ;;
tcp:[1-9]*) way=(--mca btl "tcp,self" --mca pml ob1 --mca btl_tcp_if_include lo) ;;
*)
    echo "usage: $0 PROGRAM shm|tcp RANKS [FLAGS OF PROGRAM]" >&2
    exit 2
    ;;
esac
rank=("$1" allreduce "${@:4}")
if [ "$2" = tcp ]; then
    # shellcheck disable=SC2016 # each rank's shell expands it
    rank=(sh -c 'COLLFORGE_HOST_ID=node$OMPI_COMM_WORLD_RANK exec "$@"' sh "${rank[@]}")
fi
export COLLFORGE_IFNAME=lo COLLFORGE_TRANSPORT=tcp
exec mpirun -np "$3" --mca oob_tcp_if_include lo "${way[@]}" "${rank[@]}"
