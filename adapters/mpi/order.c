#include "adapters/mpi/order.h"

#include <stdlib.h>

#include "adapters/mpi/datatype.h"

enum family {
    SIGNED,
    UNSIGNED,
    REAL,
    COMPLEX
};

/* These return an obstacle, or NULL. */

static const char invalid[] = "an argument is not valid";
static const char irregular[] = "its datatype is not blocks at a fixed distance";

static const struct {
    MPI_Datatype type;
    enum family family;
} numbers[] = {
    {MPI_DOUBLE, REAL},
    {MPI_FLOAT, REAL},
    {MPI_INT, SIGNED},
    {MPI_LONG, SIGNED},
    {MPI_LONG_LONG, SIGNED},
    {MPI_SIGNED_CHAR, SIGNED},
    {MPI_INT8_T, SIGNED},
    {MPI_INT32_T, SIGNED},
    {MPI_INT64_T, SIGNED},
    {MPI_AINT, SIGNED},
    {MPI_OFFSET, SIGNED},
    {MPI_COUNT, SIGNED},
    {MPI_UNSIGNED, UNSIGNED},
    {MPI_UNSIGNED_LONG, UNSIGNED},
    {MPI_UNSIGNED_LONG_LONG, UNSIGNED},
    {MPI_UNSIGNED_CHAR, UNSIGNED},
    {MPI_UINT8_T, UNSIGNED},
    {MPI_UINT32_T, UNSIGNED},
    {MPI_UINT64_T, UNSIGNED},
    {MPI_C_FLOAT_COMPLEX, COMPLEX},
    {MPI_C_DOUBLE_COMPLEX, COMPLEX},
    {MPI_CXX_FLOAT_COMPLEX, COMPLEX},
    {MPI_CXX_DOUBLE_COMPLEX, COMPLEX},
    {MPI_INTEGER, SIGNED},
    {MPI_REAL, REAL},
    {MPI_DOUBLE_PRECISION, REAL},
    {MPI_COMPLEX, COMPLEX},
    {MPI_DOUBLE_COMPLEX, COMPLEX},
#if defined(MPI_INTEGER4) && defined(MPI_INTEGER8) && defined(MPI_REAL4) && defined(MPI_REAL8)
    {MPI_INTEGER4, SIGNED},
    {MPI_INTEGER8, SIGNED},
    {MPI_REAL4, REAL},
    {MPI_REAL8, REAL},
#endif
};

static const char *read_redop(MPI_Op op, cf_redop *redop)
{
    static const MPI_Op ops[] = {
        [CF_SUM] = MPI_SUM, [CF_PROD] = MPI_PROD, [CF_MIN] = MPI_MIN, [CF_MAX] = MPI_MAX};

    for (*redop = CF_SUM; *redop <= CF_MAX; ++*redop)
        if (ops[*redop] == op)
            return NULL;
    return "its reduction is not a sum, product, minimum or maximum";
}

static bool find_dtype(enum family family, MPI_Count size, cf_dtype *dtype)
{
    bool is_real = family == REAL || family == COMPLEX;

    if (size == 1 && !is_real)
        *dtype = family == SIGNED ? CF_I8 : CF_U8;
    else if (size == 4)
        *dtype = is_real ? CF_F32 : family == SIGNED ? CF_I32 : CF_U32;
    else if (size == 8)
        *dtype = is_real ? CF_F64 : family == SIGNED ? CF_I64 : CF_U64;
    else
        return false;
    return true;
}

/* A sum of complex numbers is one of twice as many reals. */
static const char *read_elements(const struct cf_mpi_buffer *buffer, struct cf_mpi_order *order)
{
    for (size_t i = 0; buffer->type != MPI_DATATYPE_NULL && i < sizeof numbers / sizeof *numbers;
         i++) {
        int reals = numbers[i].family == COMPLEX ? 2 : 1;
        int size = 0;

        if (numbers[i].type != buffer->type || (reals > 1 && order->redop != CF_SUM))
            continue;
        PMPI_Type_size(buffer->type, &size);
        order->count = (size_t)buffer->count * (size_t)reals;
        if (find_dtype(numbers[i].family, size / reals, &order->dtype))
            return NULL;
    }
    return "Collforge has no such reduction of its datatype";
}

static const char *note_memory(struct cf_mpi_order *order, const void *address)
{
    struct cf_mpi_place place = cf_mpi_locate(address);

    order->on_host = order->on_host || !place.on_gpu;
    if (!place.on_gpu)
        return NULL;
    if (!place.context || (order->on_gpu && place.context != order->context))
        return "its buffers are not in one CUDA context";
    order->on_gpu = true;
    order->context = place.context;
    return NULL;
}

static const char *read_allreduce(const struct cf_mpi_call *call, struct cf_mpi_order *order)
{
    const char *obstacle = read_redop(call->op, &order->redop);

    if (call->recv.count < 0 || call->recv.address == MPI_IN_PLACE)
        return invalid;
    order->recv.address = call->recv.address;
    order->send.address = call->send.parts ? call->send.address : call->recv.address;
    if (!obstacle)
        obstacle = read_elements(&call->recv, order);
    if (!obstacle && order->count > 0)
        obstacle = note_memory(order, order->recv.address);
    if (!obstacle && order->count > 0 && call->send.parts)
        obstacle = note_memory(order, order->send.address);
    return obstacle;
}

static bool find_strides(MPI_Datatype type, MPI_Count count, MPI_Count extent, cf_strides *strides)
{
    struct cf_mpi_shape shape;

    if (!cf_mpi_shape_of(type, &shape) || !cf_mpi_shape_repeat(&shape, count, extent))
        return false;
    strides->block = (size_t)shape.block;
    strides->stride = (size_t)shape.stride;
    return true;
}

/* Saturates, and Collforge then refuses the call. */
static size_t bytes_of(MPI_Count count, MPI_Count size)
{
    size_t bytes;

    return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

static const char *read_part(const struct cf_mpi_buffer *part, struct cf_mpi_side *side,
                             struct cf_mpi_order *order)
{
    enum cf_mpi_content content = cf_mpi_content_of(part);
    struct cf_mpi_measure measure;

    if (content != CF_MPI_DATA)
        return content == CF_MPI_INVALID ? invalid : NULL;
    measure = cf_mpi_measure(part->type);
    if (!find_strides(part->type, part->count, measure.extent, &side->strides))
        return irregular;
    side->address = part->address;
    order->count = bytes_of(part->count, measure.size);
    return note_memory(order, side->address);
}

/* Collforge's displacements are not negative, so they count from the lowest part, returned here. */
static MPI_Count fill_table(const struct cf_mpi_buffer *whole, MPI_Count size,
                            struct cf_mpi_order *order)
{
    MPI_Count lowest = INT64_MAX;

    for (int rank = 0; rank < whole->parts; rank++) {
        struct cf_mpi_part part = cf_mpi_part_of(whole, rank);

        if (part.count > 0 && part.first < lowest)
            lowest = part.first;
    }
    for (int rank = 0; rank < whole->parts; rank++) {
        struct cf_mpi_part part = cf_mpi_part_of(whole, rank);

        order->counts[rank] = bytes_of(part.count, size);
        order->displacements[rank] = part.count > 0 ? bytes_of(part.first - lowest, size) : 0;
    }
    return lowest == INT64_MAX ? 0 : lowest;
}

static const char *read_whole(const struct cf_mpi_buffer *whole, struct cf_mpi_side *side,
                              struct cf_mpi_side *own_side, bool in_place,
                              struct cf_mpi_order *order)
{
    enum cf_mpi_content content = cf_mpi_content_of(whole);
    struct cf_mpi_measure measure = {0};
    struct cf_mpi_part own;

    if (content == CF_MPI_INVALID)
        return invalid;
    own = cf_mpi_part_of(whole, order->call->root);
    if (content == CF_MPI_DATA) {
        measure = cf_mpi_measure(whole->type);
        /* Two elements show whether any number of them keeps to the stride. */
        if (!find_strides(whole->type, 2, measure.extent, &side->strides))
            return irregular;
    }
    side->address =
        cf_mpi_offset(whole->address,
                      whole->uneven ? fill_table(whole, measure.size, order) * measure.extent : 0);
    if (in_place) {
        order->count = bytes_of(own.count, measure.size);
        *own_side = (struct cf_mpi_side){cf_mpi_offset(whole->address, own.first * measure.extent),
                                         side->strides};
    } else if (order->count != bytes_of(own.count, measure.size)) {
        return "the root's two counts for itself differ";
    }
    return content == CF_MPI_DATA ? note_memory(order, side->address) : NULL;
}

static const char *read_rooted(const struct cf_mpi_call *call, struct cf_mpi_link *link,
                               struct cf_mpi_order *order)
{
    bool gathers = call->kind == CF_MPI_GATHER;
    const struct cf_mpi_buffer *whole = gathers ? &call->recv : &call->send;
    const struct cf_mpi_buffer *part = gathers ? &call->send : &call->recv;
    struct cf_mpi_side *whole_side = gathers ? &order->recv : &order->send;
    struct cf_mpi_side *part_side = gathers ? &order->send : &order->recv;
    const char *obstacle;

    if (call->root < 0 || call->root >= link->ranks)
        return invalid;
    obstacle = read_part(part, part_side, order);
    if (obstacle || call->root != link->rank)
        return obstacle;
    if (whole->uneven) {
        if (!link->table)
            link->table = calloc(2 * (size_t)link->ranks, sizeof *link->table);
        if (!link->table)
            return "there is no memory for its counts";
        order->counts = link->table;
        order->displacements = link->table + link->ranks;
    }
    return read_whole(whole, whole_side, part_side, part->parts == 0, order);
}

void cf_mpi_order_make(const struct cf_mpi_call *call, struct cf_mpi_link *link,
                       struct cf_mpi_order *order)
{
    *order = (struct cf_mpi_order){
        .call = call, .send.strides = CF_STRIDES(1, 1), .recv.strides = CF_STRIDES(1, 1)};
    order->obstacle = call->kind == CF_MPI_ALLREDUCE ? read_allreduce(call, order)
                                                     : read_rooted(call, link, order);
}

cf_status cf_mpi_order_submit(const struct cf_mpi_order *order, cf_comm *comm, cf_memory memory,
                              cf_stream stream)
{
    const struct cf_mpi_call *call = order->call;
    const struct cf_mpi_side *send = &order->send;
    const struct cf_mpi_side *recv = &order->recv;

    if (call->kind == CF_MPI_ALLREDUCE)
        return cf_allreduce(comm, send->address, recv->address, order->count, order->dtype,
                            order->redop, memory, stream);
    if (call->send.uneven)
        return cf_scatterv_strided(comm, send->address, &send->strides, order->counts,
                                   order->displacements, recv->address, &recv->strides,
                                   order->count, CF_U8, call->root, memory, stream);
    if (call->recv.uneven)
        return cf_gatherv_strided(comm, send->address, &send->strides, order->count, recv->address,
                                  &recv->strides, order->counts, order->displacements, CF_U8,
                                  call->root, memory, stream);
    return (call->kind == CF_MPI_SCATTER ? cf_scatter_strided : cf_gather_strided)(
        comm, send->address, &send->strides, recv->address, &recv->strides, order->count, CF_U8,
        call->root, memory, stream);
}
