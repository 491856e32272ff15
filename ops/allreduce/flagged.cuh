// Messages that fit in a mailbox. The flags ride inside the data, so nothing waits for a fence.
#ifndef CF_ALLREDUCE_FLAGGED_CUH
#define CF_ALLREDUCE_FLAGGED_CUH

#include <collforge/device/op.cuh>

// Ranks whose words are awaited together. More would not fit the registers.
constexpr int batch = 4;

// Combines word `index` from every peer with this rank's own.
template <typename T> CF_INLINE uint2 reduce_word(cf::Call &call, unsigned index, uint2 own)
{
    const cf_launch &launch = call.launch;
    cf::Accumulator<T, uint2> total;

#pragma unroll 1
    for (int first = 0; first < launch.ranks; first += batch) {
        uint2 value[batch] = {own, own, own, own};

        cf::get_flagged_from(call, first, index, value);
        total.take_batch(first, launch.ranks, launch.redop, value);
    }
    return total.finish(launch.redop, launch.ranks);
}

CF_INLINE void put_to_all(const cf::Call &call, unsigned index, uint2 word)
{
#pragma unroll 1
    for (int distance = 1; distance < call.launch.ranks; distance++)
        cf::put_flagged(call, call.peer(distance), index, word);
}

// The one-shot of two ranks with at most a word for each thread, free of loops.
template <typename T>
CF_INLINE void swap_word(cf::Call &call, unsigned index, bool exists, uint2 own)
{
    const cf_launch &launch = call.launch;
    const int peer = 1 - launch.rank;
    uint2 result{};

    if (exists)
        cf::put_flagged(call, peer, index, own);
    call.listen();
    if (exists) {
        const uint2 theirs =
            cf::get_flagged(call, peer, index, cf::peek_flagged(call, peer, index));
        const uint2 words[2] = {peer ? own : theirs, peer ? theirs : own};
        cf::Accumulator<T, uint2> total;

        total.take_batch(0, 2, launch.redop, words);
        result = total.finish(launch.redop, 2);
    }
    if (!call.verdict())
        return;
    cf::admit_next_kernel();
    if (exists && !call.failed())
        cf::store_word(launch.recv, launch.bytes, index, result);
}

// Every rank sends its input to every other, and all reduce it themselves.
template <typename T> CF_INLINE void one_shot(const cf_launch &launch)
{
    const cf::Words words(launch);
    const unsigned count = (launch.bytes + 7) / 8;
    cf::Call call(launch);
    // Under way while the epoch is read.
    const uint2 first = cf::load_word(launch.send, launch.bytes, words.first);
    const auto input = [&](unsigned i) {
        return i == words.first ? first : cf::load_word(launch.send, launch.bytes, i);
    };

    if (!call.begin())
        return;
    if (launch.ranks == 2 && count <= words.stride)
        return swap_word<T>(call, words.first, words.first < count, first);
    for (unsigned i = words.first; i < count; i += words.stride)
        put_to_all(call, i, input(i));
    cf::agree_and_receive<true>(
        call, count, [&](unsigned i) { return reduce_word<T>(call, i, input(i)); },
        [&](unsigned i, uint2 value) { cf::store_word(launch.recv, launch.bytes, i, value); });
}

// Each rank reduces one share and sends the result round. A thread has the same words of every
// share, so in place it has read them before it writes them. Words past the end travel as zeros.
template <typename T> CF_INLINE void flagged_two_shot(const cf_launch &launch)
{
    cf::Call call(launch);
    const cf::Words words(launch);
    const unsigned share =
        (static_cast<unsigned>(launch.bytes + 7) / 8 + launch.ranks - 1) / launch.ranks;
    const auto input = [&](int owner, unsigned i) {
        return cf::load_word(launch.send, launch.bytes, owner * share + i);
    };
    const auto output = [&](int owner, unsigned i, uint2 value) {
        cf::store_word(launch.recv, launch.bytes, owner * share + i, value);
    };

    if (!call.begin())
        return;
    for (unsigned i = words.first; i < share; i += words.stride)
        cf::in_batches<4>(
            1, launch.ranks, [&](int distance) { return input(call.peer(distance), i); },
            [&](int distance, uint2 word) { cf::put_flagged(call, call.peer(distance), i, word); });
    const bool reduced = cf::agree_and_receive(
        call, share, [&](unsigned i) { return reduce_word<T>(call, i, input(launch.rank, i)); },
        [&](unsigned i, uint2 value) {
            put_to_all(call, share + i, value);
            output(launch.rank, i, value);
        });
    for (unsigned i = words.first; reduced && i < share; i += words.stride) {
#pragma unroll 1
        for (int first = 0; first < launch.ranks; first += batch) {
            uint2 value[batch] = {};

            cf::get_flagged_from(call, first, share + i, value);
#pragma unroll
            for (int k = 0; k < batch; k++)
                if (first + k < launch.ranks && first + k != launch.rank && !call.failed())
                    output(first + k, i, value[k]);
        }
    }
}

#endif
