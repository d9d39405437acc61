// Gives each value its code in an alphabet (core/distance/operand/alphabet.h).
#include "core/distance/operand/alphabet.h"
#include "distance/bytes.cuh"
#include "distance/read.cuh"

constexpr int RECODE_THREADS = 256; // One for each value of a byte.
constexpr unsigned UNKNOWN = 0x80;  // In place of a code.
static_assert(GK_CODE_PITCH == BYTE_LINE && LINE == sizeof(uint2));

// A thread's own copy of the alphabet, as it was when the thread last looked.
struct letters {
    uint64_t keys[GK_MAX_CODES];
    int count = 0;

    __device__ void update(const gk_alphabet *alphabet) {
#pragma unroll 1
        while (count < GK_MAX_CODES && (keys[count] = gk_peek(alphabet->keys + count))) count++;
    }
    template <int N, class Code>
    __device__ void look_up(const double (&values)[N], Code *codes) const {
        for (int i = 0; i < N; i++) codes[i] = gk_letter_key(values[i]) ? UNKNOWN : 0;
#pragma unroll 1
        for (int place = 0; place < count; place++)
            for (int i = 0; i < N; i++)
                codes[i] = gk_letter_key(values[i]) == keys[place] ? place + 1 : codes[i];
    }
};

// Takes every `step`-th line of values. A line of known bytes is looked up in a table.
static __global__ void __launch_bounds__(RECODE_THREADS)
    recode(const __grid_constant__ gk_metric metric, const __grid_constant__ gk_rows rows,
           int64_t features, int64_t step, gk_alphabet *alphabet, uint8_t *codes) {
    __shared__ uint8_t table[RECODE_THREADS];
    letters known;
    known.update(alphabet);
    const int byte = int(threadIdx.x);
    const double raw = rows.type == GK_I8 ? int8_t(byte) : rows.type == GK_BOOL ? byte != 0 : byte;
    if (!rows.mask) known.look_up({gk_prepare(&metric, &rows, 0, 0, raw)}, table + byte);
    if (__syncthreads_or(byte == 0 && gk_peek(&alphabet->overflowed))) return;

    // Lines of wider values are shorter, so that a warp's loads touch few cache lines.
    const int length = gk_is_byte(rows.type) ? BYTE_LINE : LINE;
    const int64_t lines = gk_round_up(features, BYTE_LINE) / length;
    for (int64_t at = gk_thread_index() * step; at < rows.count * lines;
         at += gk_thread_count() * step) {
        const int64_t row = at / lines, start = (at - row * lines) * length;
        uint8_t *to = codes + at * length;
        unsigned words[8], all = 0;
        if (gk_is_byte(rows.type) && load_bytes(rows, row, start, features, words)) {
#pragma unroll
            for (unsigned &word : words)
                all |= word = table[word & 0xff] | table[word >> 8 & 0xff] << 8 |
                              table[word >> 16 & 0xff] << 16 | unsigned(table[word >> 24]) << 24;
            ((uint4 *)to)[0] = {words[0], words[1], words[2], words[3]};
            ((uint4 *)to)[1] = {words[4], words[5], words[6], words[7]};
            if (!(all & in_each_byte(UNKNOWN))) continue;
        }
#pragma unroll 1
        for (int64_t k = start; k < gk_min(start + length, features); k += LINE) {
            double values[LINE];
            read_line(metric, rows, row, k, features, values);
            unsigned own[2] = {}, found[LINE];
            known.look_up(values, found);
#pragma unroll
            for (int i = 0; i < LINE; i++) {
                if (found[i] == UNKNOWN) {
                    found[i] = gk_letter_code(alphabet, values[i]);
                    if (!found[i]) return;
                    known.update(alphabet);
                }
                own[i / 4] |= found[i] << i % 4 * 8;
            }
            *(uint2 *)(to + k - start) = {own[0], own[1]};
        }
    }
}

// One thread block first takes a sample. That mostly fills the alphabet, or overflows it, before
// the whole card contends for its places.
gk_status gk_cuda_recode(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                         int64_t features, gk_alphabet *alphabet, uint8_t *codes) {
    const int64_t lines = rows->count * gk_ceil_div(features, BYTE_LINE);
    recode<<<1, RECODE_THREADS, 0, gk_stream(call)>>>(
        *metric, *rows, features, gk_ceil_div(lines, RECODE_THREADS), alphabet, codes);
    GK_TRY(gk_launched());
    const unsigned blocks = gk_blocks_for(call, lines, 4 * RECODE_THREADS);
    recode<<<blocks, RECODE_THREADS, 0, gk_stream(call)>>>(*metric, *rows, features, 1, alphabet,
                                                           codes);
    return gk_launched();
}
