// Large messages: each rank reduces its share of the data, and the others take the result from it.
// Every byte crosses between two ranks once in each direction, which is the minimum.
#ifndef CF_ALLREDUCE_PIPELINE_CUH
#define CF_ALLREDUCE_PIPELINE_CUH

#include <collforge/device/op.cuh>

#include "two_words.cuh"
#include "zero_copy.cuh"

struct AnyType;

template <typename T> class Pipeline
{
  public:
    CF_INLINE explicit Pipeline(const cf_launch &launch) : call_(launch), launch_(launch)
    {
    }

    CF_INLINE void run()
    {
        unsigned step = 0;

        if (!cf::begin_pipeline(
                call_, [&] { push<false>(0); }, [&] { reduce_directly(); }))
            return;
        for (; is_tidy(step); step++)
            if (!take_step<true>(step))
                return;
        while (take_step<false>(step))
            step++;
    }

  private:
    static constexpr unsigned depth = 3; // of the stages
    static constexpr unsigned row = cf::warp_size * 16;

    cf::Call call_;
    const cf_launch &launch_;
    cf::Tiles tiles_;

    // In each step a block takes one run of the buffer, cut into a piece for each rank.
    CF_INLINE unsigned run_bytes() const
    {
        return launch_.ranks * launch_.piece;
    }

    CF_INLINE uint64_t offset(unsigned step, int owner) const
    {
        const unsigned run = step * gridDim.x + blockIdx.x;
        const unsigned within = owner * launch_.piece;

        return uint64_t{run} * run_bytes() + within;
    }

    CF_INLINE unsigned length(unsigned step, int owner) const
    {
        const unsigned run = cf::clip(launch_.bytes, offset(step, 0), run_bytes());

        return cf::clip32(run, owner * launch_.piece, launch_.piece);
    }

    CF_INLINE bool is_last(unsigned step) const
    {
        return step >= 1 && offset(step - 1, 0) >= launch_.bytes;
    }

    // A tidy step has only aligned, whole words. Such steps have a loop of their own: with every
    // warp of a multiprocessor at work, instructions limit a step almost as much as the cache does.
    CF_INLINE bool is_tidy(unsigned step) const
    {
        return !std::is_same_v<T, AnyType> && cf::is_aligned(launch_.send, 16) &&
               cf::is_aligned(launch_.recv, 16) &&
               (launch_.bytes % 16 == 0 || offset(step + 2, 0) <= launch_.bytes);
    }

    // One barrier serves the push, the reduction and the pull. Only the reduction comes before it,
    // so the other two hide the time that the release and the flags take. False after the last.
    template <bool tidy> CF_INLINE bool take_step(unsigned step)
    {
        const bool last = is_last(step);

        if (last)
            cf::admit_next_kernel();
        else if (step >= 1)
            reduce<tidy>(step - 1);
        if (!last)
            cf::arrive(call_, step);
        // That shortens the next reduction, but two ranks' larger pieces crowd the cache.
        if (tidy && launch_.ranks > 2 && threadIdx.x == 0)
            cf::prefetch(launch_.send + offset(step, launch_.rank), length(step, launch_.rank));
        if (step >= 2)
            pull<tidy>(step - 2);
        push<tidy>(step + 1);
        return !last && cf::wait(call_, step);
    }

    template <bool tidy> CF_INLINE void push(unsigned step)
    {
        tiles_.copy<cf::Route::to_stage, tidy>(launch_.ranks - 1, length(step, 0), [&](int i) {
            const int owner = call_.peer(i + 1);

            return cf::Copy{cf::stage(call_, owner, step, launch_.rank, depth),
                            launch_.send + offset(step, owner), length(step, owner)};
        });
    }

    template <bool tidy> CF_INLINE void pull(unsigned step)
    {
        tiles_.copy<cf::Route::from_result, tidy>(launch_.ranks - 1, length(step, 0), [&](int i) {
            const int owner = call_.peer(i + 1);

            return cf::Copy{launch_.recv + offset(step, owner), cf::result(call_, owner, step),
                            length(step, owner)};
        });
    }

    // This rank's piece of a step, wherever it lies.
    struct Piece {
        const char *own;
        const char *staged; // by rank 0
        char *result;
        char *output;
        unsigned bytes;
    };

    CF_INLINE const char *staged_by(int rank, const Piece &piece, unsigned at) const
    {
        return piece.staged + static_cast<size_t>(rank * launch_.piece_max + at);
    }

    // Stages and results are aligned and padded, so only the rank's own buffers need care.
    template <bool tidy> static CF_INLINE void deliver(const Piece &piece, unsigned at, uint4 value)
    {
        cf::store_cached(reinterpret_cast<uint4 *>(piece.result + at), value);
        if (tidy)
            cf::store_streaming(reinterpret_cast<uint4 *>(piece.output + at), value);
        else
            cf::store16(piece.output + at, value, min(piece.bytes - at, 16U));
    }

    template <bool tidy> CF_INLINE uint4 reduce_word(const Piece &piece, unsigned at) const
    {
        constexpr int batch = 4;
        const int me = launch_.rank;
        const uint4 own = tidy ? uint4{} : cf::load16(piece.own + at, min(piece.bytes - at, 16U));
        cf::Accumulator<T, uint4> total;

#pragma unroll 1
        for (int first = 0; first < launch_.ranks; first += batch) {
            uint4 input[batch] = {};

#pragma unroll
            for (int k = 0, rank = first; k < batch; k++, rank++)
                if (rank < launch_.ranks && (tidy || rank != me))
                    input[k] = cf::load_streaming(rank == me ? piece.own + at
                                                             : staged_by(rank, piece, at));
#pragma unroll
            for (int k = 0; k < batch; k++)
                if (!tidy && first + k == me)
                    input[k] = own;
            total.take_batch(first, launch_.ranks, launch_.redop, input);
        }
        return total.finish(launch_.redop, launch_.ranks);
    }

    // For two ranks. Returns how many of the piece's bytes it has served.
    CF_INLINE unsigned reduce_pair(const Piece &piece)
    {
        const int me = launch_.rank;
        const char *staged = staged_by(1 - me, piece, 0);
        const char *lower = me ? staged : piece.own;
        const char *upper = me ? piece.own : staged;
        const unsigned tiles = piece.bytes / (2 * row);

        tiles_.each(tiles, [&](unsigned i) {
            const unsigned start = i * 2 * row;
            const unsigned first = start + cf::lane() * 16;

            reduce_two_words<T>(
                launch_, lower + first, upper + first, row,
                [&](unsigned k, uint4 value) { deliver<true>(piece, first + k * row, value); });
            __syncwarp();
            if (const unsigned line = cf::lane() * 128; line < 2 * row)
                cf::discard_line(staged + start + line);
        });
        return tiles * 2 * row;
    }

    template <bool tidy> CF_INLINE void reduce(unsigned step)
    {
        const int me = launch_.rank;
        const Piece piece = {launch_.send + offset(step, me), cf::stage(call_, me, step, 0, depth),
                             cf::result(call_, me, step), launch_.recv + offset(step, me),
                             length(step, me)};
        const unsigned done = tidy && launch_.ranks == 2 ? reduce_pair(piece) : 0;

        tiles_.each((piece.bytes - done + row - 1) / row, [&](unsigned i) {
            const unsigned at = done + i * row + cf::lane() * 16;

            if (at < piece.bytes)
                deliver<tidy>(piece, at, reduce_word<tidy>(piece, at));
            // Eight lanes have read a line from each rank, and share the discarding.
            __syncwarp();
#pragma unroll 1
            for (int rank = static_cast<int>(cf::lane() % 8); rank < launch_.ranks; rank += 8)
                if (rank != me)
                    cf::discard_line(staged_by(rank, piece, at / 128 * 128));
        });
    }

    CF_INLINE void reduce_directly()
    {
        ZeroCopy<T>(call_, launch_).run();
    }
};

#endif
