#include "runtime/net/verbs/links.h"

#include <arpa/inet.h>
#include <errno.h>
#include <sys/socket.h>

#include "base/text.h"
#include "runtime/net/stream.h"

_Static_assert(CF_SLOTS <= CF_IB_CREDIT_MASK, "one write can return every slot");

#define BATCH 16
#define GOODBYE_NS CF_SECOND

/* A failed completion does not say what it was for, so the request's id does. */
enum work {
    MESSAGE,
    NOTE,
    RECEIVE,
    FLUSH
};

static uint64_t work_id(enum work work, int index, unsigned slot)
{
    return (uint64_t)index << 16 | slot << 8 | work;
}

static void end(struct cf_ib_link *own, const char *why)
{
    if (!own->ended)
        own->ended = why;
}

static int post_receive(struct cf_ib *ib, int index)
{
    struct ibv_recv_wr request = {.wr_id = work_id(RECEIVE, index, 0)};
    struct ibv_recv_wr *refused;

    return ibv_post_recv(ib->links[index].queue.qp, &request, &refused);
}

cf_status cf_ib_listen(struct cf_ib *ib, int index)
{
    for (int i = 0; i < CF_IB_DEPTH; i++) {
        errno = post_receive(ib, index);
        if (errno)
            return cf_fail_errno("cannot post a receive on adapter %s", ib->adapter.port.device);
    }
    return CF_OK;
}

/* Adds the credits that are owed to `word`, and sends. */
static void send_request(struct cf_ib_link *own, struct ibv_send_wr *request, uint32_t word,
                         uint64_t released)
{
    struct ibv_send_wr *refused;

    request->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request->imm_data = htonl(word | (uint32_t)(released - own->returned) << CF_IB_CREDIT_SHIFT);
    own->returned = released;
    if (ibv_post_send(own->queue.qp, request, &refused) != 0)
        end(own, "the adapter refused a write");
}

static void send_note(struct cf_ib *ib, int index, uint32_t word, uint64_t released)
{
    struct cf_ib_link *own = &ib->links[index];
    const struct cf_ib_ring *ring = &own->theirs[CF_SPACE_HOST];
    struct ibv_send_wr request = {.wr_id = work_id(NOTE, index, 0),
                                  .wr.rdma = {ring->address, (uint32_t)ring->rkey}};

    own->notes++;
    send_request(own, &request, word, released);
}

/* Credits wait for a message to ride on, until they are half the ring or the peer has no room. */
static bool owes_note(const struct cf_ib_link *own, uint64_t released)
{
    uint64_t owed = released - own->returned;

    return !own->ended && owed > 0 &&
           (owed >= CF_SLOTS / 2 || own->received - own->returned == CF_SLOTS);
}

static void return_credits(struct cf_ib *ib, int index, uint64_t released)
{
    if (owes_note(&ib->links[index], released) && ib->links[index].notes < CF_SLOTS)
        send_note(ib, index, 0, released);
}

void cf_ib_post(struct cf_network *network, struct cf_link *link, enum cf_space space, size_t bytes)
{
    struct cf_ib *ib = network->state;
    int index = (int)(link - network->links);
    struct cf_ib_link *own = &ib->links[index];
    const struct ibv_mr *region = cf_ib_region(ib, space);
    size_t offset = link->posted % CF_SLOTS * network->slot_bytes;
    struct ibv_sge data = {(uintptr_t)link->out[space] + offset, (uint32_t)bytes, region->lkey};
    struct ibv_send_wr request = {
        .wr_id = work_id(MESSAGE, index, 0),
        .sg_list = &data,
        .num_sge = 1,
        .wr.rdma = {own->theirs[space].address + offset, (uint32_t)own->theirs[space].rkey}};

    if (own->ended)
        return;
    /* It is the CPU that copies inline data. */
    if (bytes <= own->queue.inline_bytes && region == ib->pool_mr)
        request.send_flags = IBV_SEND_INLINE;
    send_request(own, &request, (uint32_t)bytes | (space == CF_SPACE_GPU ? CF_IB_GPU_SPACE : 0),
                 link->released);
}

void cf_ib_release(struct cf_network *network, struct cf_link *link)
{
    return_credits(network->state, (int)(link - network->links), link->released + 1);
}

static void take_message(struct cf_network *network, int index, uint32_t word)
{
    struct cf_ib *ib = network->state;
    struct cf_ib_link *own = &ib->links[index];
    struct cf_link *link = &network->links[index];
    unsigned slot = own->received % CF_SLOTS;

    if ((word & CF_IB_GPU_SPACE) && network->gpudirect) {
        if (!cf_ib_direct_flush(&ib->direct, link->in[CF_SPACE_GPU] + slot * network->slot_bytes,
                                work_id(FLUSH, index, slot))) {
            end(own, "the adapter refused to read GPU memory");
            return;
        }
        own->unflushed |= 1U << slot;
    }
    link->length[slot] = word & CF_IB_LENGTH_MASK;
    own->received++;
}

static void take_write(struct cf_network *network, int index, const struct ibv_wc *done)
{
    struct cf_ib *ib = network->state;
    struct cf_ib_link *own = &ib->links[index];
    uint32_t word = ntohl(done->imm_data);
    uint32_t length = word & CF_IB_LENGTH_MASK;
    uint32_t credits = word >> CF_IB_CREDIT_SHIFT & CF_IB_CREDIT_MASK;

    if (done->opcode != IBV_WC_RECV_RDMA_WITH_IMM || length > network->slot_bytes)
        end(own, "it sent a message that fits no slot");
    else if (credits > network->links[index].posted - own->credited)
        end(own, "it returned slots that it did not have");
    else if (length && own->received - own->returned == CF_SLOTS)
        end(own, "it sent a message with no slot free");
    if (own->ended)
        return;
    own->credited += credits;
    if (length)
        take_message(network, index, word);
    if (word & CF_IB_GOODBYE)
        end(own, "it has closed its end");
    else if (post_receive(ib, index) != 0)
        end(own, "the adapter refused a receive");
}

static const char *explain(enum ibv_wc_status status)
{
    if (status == IBV_WC_RETRY_EXC_ERR)
        return "its adapter does not answer: the rank has gone, or the two ports cannot reach "
               "each other (see COLLFORGE_IB_DEVICE)";
    return cf_ibv.wc_status_str(status);
}

static void take_completion(struct cf_network *network, const struct ibv_wc *done)
{
    struct cf_ib *ib = network->state;
    enum work work = (enum work)(done->wr_id & 0xff);
    int index = (int)(done->wr_id >> 16);
    struct cf_ib_link *own = &ib->links[index];

    if (done->status != IBV_WC_SUCCESS) {
        end(own, explain(done->status));
        /* The message will never arrive, nor will those behind it. */
        if (work == FLUSH)
            network->links[index].lost = own->ended;
    } else if (work == MESSAGE) {
        own->sent++;
    } else if (work == NOTE) {
        own->notes--;
    } else if (work == FLUSH) {
        own->unflushed &= ~(1U << (done->wr_id >> 8 & 0xff));
    } else {
        take_write(network, index, done);
    }
}

static void update(struct cf_network *network, int index)
{
    struct cf_ib *ib = network->state;
    struct cf_ib_link *own = &ib->links[index];
    struct cf_link *link = &network->links[index];

    return_credits(ib, index, link->released);
    link->freed = own->sent < own->credited ? own->sent : own->credited;
    while (link->arrived < own->received && !(own->unflushed & 1U << link->arrived % CF_SLOTS))
        link->arrived++;
    if (own->ended && link->arrived == own->received)
        link->lost = own->ended;
}

/* False if there was nothing to take. */
static bool take_completions(struct cf_network *network)
{
    struct cf_ib *ib = network->state;
    struct ibv_wc done[BATCH];
    bool any = false;
    int count;

    do {
        count = ibv_poll_cq(ib->adapter.cq, BATCH, done);
        for (int i = 0; i < count; i++)
            if (done[i].wr_id != CF_IB_TEST_ID)
                take_completion(network, &done[i]);
        any |= count > 0;
    } while (count == BATCH);
    for (int i = 0; i < network->link_count; i++) {
        if (count < 0) {
            end(&ib->links[i], "the adapter's completion queue has failed");
            network->links[i].lost = ib->links[i].ended;
        }
        update(network, i);
    }
    return any;
}

struct pollfd cf_ib_tripwire(const struct cf_ib *ib, int index)
{
    return (struct pollfd){ib->links[index].ended ? -1 : ib->tripwires[index], POLLIN, 0};
}

/* What a peer sent before its end still counts. */
void cf_ib_trip(struct cf_network *network, int index)
{
    struct cf_ib *ib = network->state;

    take_completions(network);
    end(&ib->links[index], "it has exited or failed");
    update(network, index);
}

void cf_ib_poll(struct cf_network *network)
{
    struct cf_ib *ib = network->state;
    struct pollfd tripwire;

    if (take_completions(network) || !ib->next_look.patience || cf_wait_left(&ib->next_look) > 0)
        return;
    ib->next_look = cf_wait_begin(ib->next_look.patience);
    tripwire = cf_ib_tripwire(ib, 0);
    if (poll(&tripwire, 1, 0) > 0)
        cf_ib_trip(network, 0);
}

/* The adapter sends without our help, but only for as long as the process lives. */
bool cf_ib_is_flushed(const struct cf_network *network)
{
    const struct cf_ib *ib = network->state;

    for (int i = 0; i < network->link_count; i++) {
        const struct cf_ib_link *own = &ib->links[i];
        const struct cf_link *link = &network->links[i];

        if (!own->ended && (own->sent < link->posted || owes_note(own, link->released)))
            return false;
    }
    return true;
}

void cf_ib_clear_events(const struct cf_ib_adapter *adapter)
{
    struct ibv_cq *cq;
    void *unused;

    while (cf_ibv.get_cq_event(adapter->channel, &cq, &unused) == 0)
        cf_ibv.ack_cq_events(cq, 1);
}

/* What completed before the request raises no event, so look once more after it. */
bool cf_ib_arm(struct cf_network *network)
{
    const struct cf_ib *ib = network->state;

    return ibv_req_notify_cq(ib->adapter.cq, 0) == 0 && !take_completions(network);
}

void cf_ib_sleep(struct cf_network *network, uint64_t ns)
{
    struct cf_ib *ib = network->state;
    int count = ib->has_tripwires ? network->link_count : 0;
    struct pollfd fds[CF_MAX_LINKS + 1];

    cf_ib_clear_events(&ib->adapter);
    if (!cf_ib_arm(network))
        return;
    for (int i = 0; i < count; i++)
        fds[i] = cf_ib_tripwire(ib, i);
    fds[count] = (struct pollfd){ib->adapter.channel->fd, POLLIN, 0};
    if (!cf_stream_await(fds, count + 1, ns))
        return;
    take_completions(network);
    for (int i = 0; i < count; i++)
        if (fds[i].revents)
            cf_ib_trip(network, i);
}

void cf_ib_hang_up(struct cf_network *network)
{
    const struct cf_ib *ib = network->state;

    for (int i = 0; i < network->link_count; i++)
        shutdown(ib->tripwires[i], SHUT_WR);
}

static bool has_notes_under_way(const struct cf_network *network)
{
    const struct cf_ib *ib = network->state;

    for (int i = 0; i < network->link_count; i++)
        if (!ib->links[i].ended && ib->links[i].notes)
            return true;
    return false;
}

/* Unlike the tripwire, the goodbye reaches at once a peer that only polls. */
bool cf_ib_wind_down(struct cf_network *network)
{
    struct cf_ib *ib = network->state;

    cf_ib_poll(network);
    for (int i = 0; !ib->has_said_goodbye && i < network->link_count; i++)
        if (!ib->links[i].ended)
            send_note(ib, i, CF_IB_GOODBYE, network->links[i].released);
    ib->has_said_goodbye = true;
    return !has_notes_under_way(network);
}

void cf_ib_say_goodbye(struct cf_network *network)
{
    struct cf_patience patience = {.timeout_ns = GOODBYE_NS};
    struct cf_wait wait = cf_wait_begin(&patience);

    cf_ib_wind_down(network);
    while (has_notes_under_way(network) && cf_wait_left(&wait) > 0)
        cf_ib_sleep(network, cf_wait_left(&wait));
}
