// Packs, refines and scans for the screens of bits, whose packed rows are exact.
#include "core/distance/search/scan_bits.h"
#include "distance/codes.cuh"
#include "search/team.cuh"

static __device__ char *packed_byte(const gk_screen &screen, const gk_screen_side &side,
                                    int64_t position, int byte) {
    return side.values + (position / TILE * screen.k_tiles + byte / SLAB_ROW) * SLAB +
           gk_in_slab(int(position % TILE), byte % SLAB_ROW);
}

// A team for each position, padding included. A line of codes becomes a word, whose bits may lie in
// any order as long as it is the same for every row.
static __global__ void __launch_bounds__(TEAM_THREADS)
    pack_bits(const __grid_constant__ gk_screen screen, const __grid_constant__ gk_screen_side side,
              const __grid_constant__ gk_source from, int team_size) {
    const gk_team<> team(screen, team_size);
    for (int64_t position = team.index(); position < side.positions; position += team.count()) {
        const int64_t row = gk_row_at(&side, position);
        int count = 0;
        for (int word = team.lane; word < screen.k_tiles * SLAB_ROW / 4; word += team_size) {
            unsigned codes[8];
            read_codes(from, row, word * int64_t(BYTE_LINE), codes);
            const unsigned bits = slice_codes(codes, 0);
            *(unsigned *)packed_byte(screen, side, position, 4 * word) = bits;
            count += __popc(bits);
        }
        const gk_rounding sums = {float(team.sum(count)), 0, float(row >= side.given.count)};
        if (team.lane == 0) gk_note_row(&screen, &side, position, row, sums);
    }
}

gk_status gk_cuda_pack_bits(gk_call *call, const gk_screen *screen, const gk_screen_side *side) {
    gk_source from = {{}, side->given, screen->metric.features, 0, 1, nullptr, nullptr};
    from.metric.preparation = GK_TRUTH;
    const int team_size = gk_team_size(gk_max(from.features / 4, 4 * LINE));
    pack_bits<<<gk_blocks_for(call, side->positions, TEAM_THREADS / team_size), TEAM_THREADS, 0,
                gk_stream(call)>>>(*screen, *side, from, team_size);
    return gk_launched();
}

// A warp for each list, and a lane for each entry.
static __global__ void __launch_bounds__(TEAM_THREADS)
    refine_bits(const __grid_constant__ gk_screen screen, int64_t first,
                const __grid_constant__ gk_selection selection) {
    if (gk_thread_index() / 32 >= selection.lists.count) return;
    const gk_candidate_list list(screen, selection, first, gk_thread_index() / 32);
    for (int64_t at = 32 * blockIdx.y + threadIdx.x % 32; at < list.length; at += 32 * gridDim.y) {
        const int position = int(list.entries[at].index);
        int differing = 0, common = 0;
#pragma unroll 4
        for (int byte = 0; byte < screen.k_tiles * SLAB_ROW; byte += 16) {
            const auto a =
                *(const ulonglong2 *)packed_byte(screen, screen.queries, list.query, byte);
            const auto b = *(const ulonglong2 *)packed_byte(screen, screen.rows, position, byte);
            differing += __popcll(a.x ^ b.x) + __popcll(a.y ^ b.y);
            common += __popcll(a.x & b.x) + __popcll(a.y & b.y);
        }
        list.settle(at, position, gk_distance_of_bits(&screen, differing, common));
    }
}

gk_status gk_cuda_refine_bits(gk_call *call, const gk_screen *screen, int64_t first,
                              const gk_selection *selection, dim3 grid) {
    refine_bits<<<grid, TEAM_THREADS, 0, gk_stream(call)>>>(*screen, first, *selection);
    return gk_launched();
}

constexpr int SCAN_THREADS = 512, SCAN_BLOCKS = 2, LANE_WORDS = GK_MOST_SCANNED_WORDS / 16;

// Inlined, the metric's finish would take the registers that the scan's loop needs.
static __device__ __attribute__((noinline)) void offer_bits(const gk_screen &screen,
                                                            const gk_selection &selection,
                                                            const gk_bit_queries &queries, int i,
                                                            int64_t row, int count, int common) {
    gk_offer_bits(&screen, &selection, &queries, i, row, count, common);
}

// Each thread block spells the queries for itself. Then each team of so many LANES takes a row at a
// time into its registers.
template <int LANES>
static __global__ void __launch_bounds__(SCAN_THREADS, SCAN_BLOCKS)
    scan_bits(const __grid_constant__ gk_screen screen, int64_t stride,
              const __grid_constant__ gk_selection selection) {
    __shared__ gk_bit_queries queries;
    const gk_team<> team(screen, LANES);
    const int words = (team.features + 63) / 64, lists = int(selection.lists.count);
    for (int line = 0; line <= lists; line++) {
        for (int bit = int(threadIdx.x); bit < 64 * LANE_WORDS * LANES; bit += SCAN_THREADS) {
            const unsigned half = __ballot_sync(ALL_LANES, gk_spell_bit(&screen, line, bit));
            if (bit % 32 == 0) ((unsigned *)queries.lines[line])[bit / 32] = half;
        }
    }
    __syncthreads();
    if (threadIdx.x < lists) {
        int count = 0;
        for (int word = 0; word < words; word++)
            count += __popcll(queries.lines[1 + threadIdx.x][word]);
        gk_limit_bits(&screen, &selection, &queries, int(threadIdx.x), count);
    }
    __syncthreads();

    const int64_t rows = screen.rows.given.count, step = team.count() * stride;
    const int64_t step_words = step * screen.rows.given.row_stride / 64;
    int64_t row = team.index() * stride;
    const uint64_t *from = gk_words_of(&screen.rows.given, row);
    for (; __any_sync(ALL_LANES, row < rows); row += step, from += step_words) {
        uint64_t own[LANE_WORDS];
#pragma unroll
        for (int i = 0, word = team.lane; i < LANE_WORDS; i++, word += LANES)
            own[i] = row < rows && word < words ? __ldg(from + word) : 0;
        const auto common_with = [&](const uint64_t *line) {
            int count = 0;
#pragma unroll
            for (int i = 0; i < LANE_WORDS; i++)
                count += __popcll(own[i] & line[team.lane + i * LANES]);
            return count;
        };
        const int count = common_with(queries.lines[0]);
#pragma unroll 1
        for (int i = 0; i < lists; i++) { // One sum adds up both counts.
            const int both = team.sum(count << 16 | common_with(queries.lines[1 + i]));
            const int ones = both >> 16, common = both & 0xffff;
            if (gk_is_bit_candidate(&queries, i, ones, common) && team.lane == 0 && row < rows)
                offer_bits(screen, selection, queries, i, row, ones, common);
        }
    }
}

gk_status gk_cuda_scan_bits(gk_call *call, const gk_screen *screen, int64_t stride,
                            const gk_selection *selection) {
    constexpr decltype(&scan_bits<1>) kernels[] = {scan_bits<1>, scan_bits<2>, scan_bits<4>,
                                                   scan_bits<8>, scan_bits<16>};
    const int64_t lanes =
        gk_power_of_two_from(gk_ceil_div(screen->metric.features, 64LL * LANE_WORDS));
    const int64_t threads = gk_ceil_div(screen->rows.given.count, stride) * lanes;
    const int64_t blocks = gk_min(gk_ceil_div(threads, SCAN_THREADS),
                                  int64_t(SCAN_BLOCKS) * gk_card_of(call)->multiprocessors);
    kernels[__builtin_ctzll(lanes)]<<<unsigned(blocks), SCAN_THREADS, 0, gk_stream(call)>>>(
        *screen, stride, *selection);
    return gk_launched();
}
