// Small messages: every rank sends its input to every other, and all reduce it themselves.
#ifndef CF_ALLREDUCE_ONE_SHOT_CUH
#define CF_ALLREDUCE_ONE_SHOT_CUH

#include <collforge/device/op.cuh>

template <typename T> CF_INLINE void one_shot(const cf_launch &launch)
{
    cf::Call call(launch);
    const cf::Words words(launch);
    const unsigned count = (launch.bytes + 7) / 8;
    // Under way while the epoch is read.
    const uint2 first = cf::load_word(launch.send, launch.bytes, words.first);
    const auto input = [&](unsigned i) {
        return i == words.first ? first : cf::load_word(launch.send, launch.bytes, i);
    };

    if (!call.begin())
        return;
    for (unsigned i = words.first; i < count; i += words.stride) {
        const uint2 word = input(i);

        for (int distance = 1; distance < launch.ranks; distance++)
            cf::put_flagged(call, call.peer(distance), i, word);
    }
    cf::agree_and_receive(
        call, count,
        [&](unsigned i) {
            const uint2 own = input(i);
            const auto peek = [&](int rank) {
                return rank == launch.rank ? cf::Pair{} : cf::peek_flagged(call, rank, i);
            };
            const auto get = [&](int rank, cf::Pair peeked) {
                return rank == launch.rank ? own : cf::get_flagged(call, rank, i, peeked);
            };

            return cf::reduce_ranks<T, uint2, 4>(launch.ranks, launch.redop, peek, get)
                .finish(launch.redop, launch.ranks);
        },
        [&](unsigned i, uint2 value) { cf::store_word(launch.recv, launch.bytes, i, value); });
}

#endif
