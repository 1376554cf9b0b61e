/* The part of NCCL that the plug-in uses. The emulated cards of the ranks add up their memory through MPI. */
#include "emulator.h"

#include <mpi.h>
#include <nccl.h>
#include <string.h>

static const char made_id[] = "made on one rank";

struct ncclComm {
    MPI_Comm ranks;
};

typedef struct {
    void *numbers;
    int count;
    MPI_Comm ranks;
} Sum;

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclSuccess ? "success" : "emulated failure";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    *uniqueId = (ncclUniqueId){0};
    memcpy(uniqueId->internal, made_id, sizeof made_id);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
    static struct ncclComm only;
    int own_rank, size;
    MPI_Comm_dup(MPI_COMM_WORLD, &only.ranks);
    MPI_Comm_rank(only.ranks, &own_rank);
    MPI_Comm_size(only.ranks, &size);
    EMU_REQUIRE(rank == own_rank && nranks == size, "rank %d of %d says that it is %d of %d", own_rank, size, rank,
                nranks);
    EMU_REQUIRE(strcmp(commId.internal, made_id) == 0, "rank %d has not been given the id", rank);
    *comm = &only;
    return ncclSuccess;
}

static void add_up(const void *bytes) {
    const Sum *sum = bytes;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): MPI_IN_PLACE is such a cast */
    MPI_Allreduce(MPI_IN_PLACE, sum->numbers, sum->count, MPI_FLOAT, MPI_SUM, sum->ranks);
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
    EMU_REQUIRE(sendbuff == recvbuff && datatype == ncclFloat && op == ncclSum && count <= INT32_MAX,
                "only sums of floats in place are emulated");
    emu_heap_check(recvbuff, count * sizeof(float), "ncclAllReduce");
    emu_enqueue_aside(stream, add_up, &(Sum){recvbuff, (int)count, comm->ranks}, sizeof(Sum));
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    *asyncError = comm ? ncclSuccess : ncclInvalidArgument;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    return comm ? ncclSuccess : ncclInvalidArgument;
}
