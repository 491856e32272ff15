#include "runtime/gpu/order.h"

#include "base/error.h"

cf_status cf_order_open(struct cf_order *order)
{
    return cf_driver_check(cf_cu.event_create(&order->latest, CU_EVENT_DISABLE_TIMING),
                           "create an event");
}

void cf_order_close(struct cf_order *order)
{
    if (order->latest)
        cf_cu.event_destroy(order->latest);
}

static CUresult before_eager(struct cf_order *order, CUstream stream)
{
    unsigned long long id = 0;
    CUresult result = cf_cu.stream_id(stream, &id);

    /* Once there are graphs, the latest call may be a launch that we never saw. */
    if (result == CUDA_SUCCESS && (id != order->stream_id || order->capture_count > 0))
        result = cf_cu.stream_wait(stream, order->latest, CU_EVENT_WAIT_DEFAULT);
    if (result == CUDA_SUCCESS)
        order->stream_id = id;
    return result;
}

static struct cf_capture *find_capture(struct cf_order *order, cuuint64_t id, CUgraph graph)
{
    struct cf_capture *capture;

    for (size_t i = 0; i < order->capture_count && i < CF_CAPTURES_MAX; i++)
        if (order->captures[i].id == id)
            return &order->captures[i];
    capture = &order->captures[order->capture_count++ % CF_CAPTURES_MAX];
    *capture = (struct cf_capture){.id = id, .graph = graph};
    return capture;
}

cf_status cf_order_before(struct cf_order *order, CUstream stream, struct cf_capture **capture)
{
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    CUgraph graph = NULL;
    const CUgraphNode *tail = NULL;
    size_t tail_count = 0;
    CUresult result = cf_cu.capture_info(stream, &state, &id, &graph, &tail, &tail_count);

    *capture = NULL;
    if (result != CUDA_SUCCESS)
        return cf_driver_check(result, "use the stream");
    if (state == CU_STREAM_CAPTURE_STATUS_NONE)
        return cf_driver_check(before_eager(order, stream), "order the call after the last one");

    *capture = find_capture(order, id, graph);
    if (state != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return cf_driver_check(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "capture the call");
    for (size_t i = 0; i < tail_count; i++)
        if (tail[i] == (*capture)->last_call)
            return CF_OK;
    if ((*capture)->last_call)
        result = cf_cu.capture_depend(stream, &(*capture)->last_call, 1,
                                      CU_STREAM_ADD_CAPTURE_DEPENDENCIES);
    else
        result = cf_cu.stream_wait(stream, order->latest, CU_EVENT_WAIT_EXTERNAL);
    return cf_driver_check(result, "order the captured call after the last one");
}

static CUresult move_record(struct cf_capture *capture, CUgraphNode call, CUevent event)
{
    CUresult result;

    if (!capture->record)
        return cf_cu.graph_add_record(&capture->record, capture->graph, &call, 1, event);
    result = cf_cu.graph_add_edges(capture->graph, &call, &capture->record, 1);
    if (result != CUDA_SUCCESS)
        return result;
    return cf_cu.graph_remove_edges(capture->graph, &capture->last_call, &capture->record, 1);
}

cf_status cf_order_after(struct cf_order *order, CUstream stream, struct cf_capture *capture)
{
    CUstreamCaptureStatus state;
    const CUgraphNode *tail = NULL;
    size_t tail_count = 0;
    CUgraphNode call;
    CUresult result;

    if (!capture) {
        order->queued = true;
        return cf_driver_check(cf_cu.event_record(order->latest, stream), "record an event");
    }
    result = cf_cu.capture_info(stream, &state, NULL, NULL, &tail, &tail_count);
    if (result == CUDA_SUCCESS && tail_count != 1)
        result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (result == CUDA_SUCCESS) {
        call = tail[0];
        result = move_record(capture, call, order->latest);
        capture->last_call = call;
    }
    return cf_driver_check(result, "capture the call");
}

CUresult cf_order_query(struct cf_order *order)
{
    CUresult result = cf_cu.event_query(order->latest);

    order->queued = result != CUDA_SUCCESS;
    return result;
}
