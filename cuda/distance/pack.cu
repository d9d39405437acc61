#include "distance/pack.cuh"

#include "distance/read.cuh"

struct source {
    gk_metric metric;
    gk_rows rows;
    int64_t features;
    double origin; // A code is a value less this, modulo 256.
    int top;
};

// The codes of features [k, k + 32), four to a word, and 0 where missing or past the end. Returns
// a bit for each of the others: bit 8 b + i for byte b of word i.
static __device__ __forceinline__ unsigned read_codes(const source &from, int64_t row, int64_t k,
                                                      unsigned (&codes)[8]) {
    unsigned absent[8], present = 0;
    if (row < from.rows.count &&
        read_bytes(from.metric, from.rows, row, k, from.features, codes, absent)) {
        const unsigned origin = in_each_byte(from.origin);
#pragma unroll
        for (int i = 0; i < 8; i++) {
            codes[i] = __vsub4(codes[i], origin) & ~absent[i];
            present |= ~absent[i] & 0x01010101U << i;
        }
        return present;
    }
#pragma unroll
    for (unsigned &word : codes) word = 0;
#pragma unroll 1
    for (int run = 0; run < BYTE_RUN / RUN; run++, k += RUN) {
#pragma unroll
        for (int i = 0; i < 6; i++) codes[i] = codes[i + 2]; // Runs enter from the far end.
        codes[6] = codes[7] = 0;
        if (row >= from.rows.count || k >= from.features) continue;
        double values[RUN];
        read_run(from.metric, from.rows, row, k, from.features, values);
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            if (k + i >= from.features || gk_is_absent(values[i])) continue;
            codes[6 + i / 4] |= (unsigned(int(values[i] - from.origin)) & 0xff) << i % 4 * 8;
            present |= 1U << (i % 4 * 8 + 2 * run + i / 4);
        }
    }
    return present;
}

// A thread packs eight levels of one row, and a warp's rows are neighbours.
template <class T>
static __global__ void __launch_bounds__(THREADS)
    pack_levels(const __grid_constant__ source from, int64_t depth, int64_t items, T *packed) {
    const int64_t panels = gk_ceil_div(from.rows.count, TILE);
    for (int64_t item = gk_thread_index(); item < items; item += gk_thread_count()) {
        const int64_t group = item / TILE, runs = depth / RUN;
        const bool along = gk_is_row_major(&from.rows); // Neighbouring groups read neighbours.
        const int64_t panel = along ? group / runs : group % panels;
        const int64_t level = (along ? group % runs : group / panels) * RUN;
        const int64_t row = panel * TILE + item % TILE;
        T *to = packed + (panel * depth + level) * TILE + item % TILE;
        if constexpr (T(0.5) == 0) {
            unsigned codes[8];
            read_codes(from, row, 4 * level, codes);
#pragma unroll
            for (int i = 0; i < RUN; i++) to[i * TILE] = codes[i];
        } else {
            double values[RUN] = {};
            if (row < from.rows.count && level < from.features)
                read_run(from.metric, from.rows, row, level, from.features, values);
#pragma unroll
            for (int i = 0; i < RUN; i++)
                to[i * TILE] = level + i < from.features ? T(values[i]) : 0;
        }
    }
}

template <class T>
static gk_status pack_sides(gk_call *call, const gk_block *block, int64_t depth,
                            gk_packed<T> *packed) {
    GK_TRY(packed->allocate(block, block->nested, depth * TILE));
    const auto pack = [&](const gk_rows &rows, T *to) {
        const int64_t items = gk_panels(rows) * TILE * depth / RUN;
        pack_levels<<<gk_blocks_for(call, items, THREADS), THREADS, 0, gk_stream(call)>>>(
            source{block->metric, rows, block->features, block->lowest, block->top}, depth, items,
            to);
    };
    pack(block->b, packed->b.data);
    if (!block->nested) pack(block->a, packed->a());
    return gk_launched();
}

gk_status gk_pack(gk_call *call, const gk_block *block, int64_t depth, gk_packed<float> *packed) {
    return pack_sides(call, block, depth, packed);
}

gk_status gk_pack(gk_call *call, const gk_block *block, int64_t depth, gk_packed<double> *packed) {
    return pack_sides(call, block, depth, packed);
}

gk_status gk_pack(gk_call *call, const gk_block *block, int64_t depth,
                  gk_packed<unsigned> *packed) {
    return pack_sides(call, block, depth, packed);
}

// For integer products, a thread block packs GROUP rows x one chunk: GROUP x GROUP runs of bytes.
constexpr int GROUP = 32, CODE_BITS = 4;
static_assert(GROUP * BYTE_RUN == CHUNK && 1 << CODE_BITS == GK_MAX_CODES);

struct patch {
    int64_t top, chunk; // Its first row, and its chunk.
    int64_t padded_rows;

    __device__ explicit patch(const source &from)
        : padded_rows(gk_round_up(from.rows.count, TILE)) {
        const unsigned groups = unsigned(padded_rows / GROUP);
        top = int64_t(blockIdx.x % groups) * GROUP;
        chunk = blockIdx.x / groups;
    }
    __device__ char *slab(const gk_integer_form &form, int plane, int64_t index) const {
        return form.packed +
               ((top / TILE * form.planes.planes + plane) * form.slabs + index) * SLAB;
    }
    __device__ int *norms(const gk_integer_form &form) const {
        return form.norms + unsigned(chunk) / form.chunks_per_part * padded_rows + top;
    }
};

// Calls `use(row, run, codes, present)` for the patch's runs, with lanes along the input's memory.
template <class Use>
static __device__ __forceinline__ void each_run(const source &from, const patch &at, Use use) {
    const bool along = gk_is_row_major(&from.rows);
#pragma unroll 1
    for (int item = int(threadIdx.x); item < GROUP * GROUP; item += THREADS) {
        const int row = along ? item / GROUP : item % GROUP,
                  run = along ? item % GROUP : item / GROUP;
        unsigned codes[8];
        const unsigned present =
            read_codes(from, at.top + row, at.chunk * CHUNK + run * BYTE_RUN, codes);
        use(row, run, codes, present);
    }
}

static __device__ __forceinline__ int sum_of_lanes(int value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(ALL_LANES, value);
#else
    for (int gap = 16; gap > 0; gap /= 2) value += __shfl_xor_sync(ALL_LANES, value, gap);
    return value;
#endif
}

static __global__ void __launch_bounds__(THREADS, 4)
    pack_bytes(const __grid_constant__ source from, const __grid_constant__ gk_integer_form form) {
    __shared__ int squares[GROUP][GROUP + 1];
    const patch at(from);
    each_run(from, at, [&](int row, int run, const unsigned(&codes)[8], unsigned) {
        int sum = 0;
#pragma unroll
        for (const unsigned word : codes) sum = __dp4a(int(word), int(word), sum);
        squares[row][run] = sum;
        const int byte = run * BYTE_RUN, row_of_slab = int(at.top % TILE) + row;
        const int64_t index = at.chunk * (CHUNK / SLAB_ROW) + byte / SLAB_ROW;
        if (index >= form.slabs) return;
#pragma unroll
        for (int half = 0; half < 2; half++)
            *(uint4 *)(at.slab(form, 0, index) +
                       gk_in_slab(row_of_slab, byte % SLAB_ROW + 16 * half)) =
                make_uint4(codes[4 * half], codes[4 * half + 1], codes[4 * half + 2],
                           codes[4 * half + 3]);
    });
    __syncthreads();
    for (int row = int(threadIdx.x / 32); row < GROUP; row += THREADS / 32) {
        const int sum = sum_of_lanes(squares[row][threadIdx.x % 32]);
        if (threadIdx.x % 32 == 0) atomicAdd(at.norms(form) + row, sum);
    }
}

// Codes are first sliced into their binary digits, from which any set of them is a few ANDs.
static __global__ void __launch_bounds__(THREADS, 4)
    pack_bits(const __grid_constant__ source from, const __grid_constant__ gk_integer_form form) {
    __shared__ unsigned slices[CODE_BITS + 1][GROUP][GROUP + 1];
    const patch at(from);
    each_run(from, at, [&](int row, int run, const unsigned(&codes)[8], unsigned present) {
        slices[CODE_BITS][row][run] = present;
#pragma unroll
        for (int digit = 0; digit < CODE_BITS; digit++) {
            if (from.top >> digit == 0) break;
            unsigned slice = 0;
#pragma unroll
            for (int i = 0; i < 8; i++) slice |= (codes[i] >> digit & 0x01010101U) << i;
            slices[digit][row][run] = slice;
        }
    });
    __syncthreads();

    const int run = int(threadIdx.x % 32);
    const uint16_t *sets = form.second ? form.planes.b : form.planes.a;
    for (int row = int(threadIdx.x / 32); row < GROUP; row += THREADS / 32) {
        unsigned digits[CODE_BITS];
#pragma unroll
        for (int digit = 0; digit < CODE_BITS; digit++)
            digits[digit] = from.top >> digit ? slices[digit][row][run] : 0;
        const unsigned present = slices[CODE_BITS][row][run];
        char *to = at.slab(form, 0, at.chunk) + gk_in_slab(int(at.top % TILE) + row, 4 * run);
        int norm = 0;
        for (int plane = 0; plane < form.planes.planes; plane++, to += int64_t(form.slabs) * SLAB) {
            unsigned word = 0;
            for (unsigned set = sets[plane]; set; set &= set - 1) {
                const int code = __ffs(int(set)) - 1;
                unsigned matches = present;
#pragma unroll
                for (int digit = 0; digit < CODE_BITS; digit++)
                    matches &= digits[digit] ^ ((code >> digit & 1) - 1U);
                word |= matches;
            }
            *(unsigned *)to = word;
            norm += __popc(word) * (plane < form.planes.lead ? form.planes.ratio : 1);
        }
        if (!form.norms) continue;
        norm = sum_of_lanes(norm);
        if (run == 0) atomicAdd(at.norms(form) + row, norm);
    }
}

gk_status gk_pack_integers(gk_call *call, const gk_block *block, const gk_rows &rows,
                           const gk_integer_form &form) {
    const double origin = block->lowest + (form.bits ? 0 : (block->top + 1) / 2);
    const source from = {block->metric, rows, block->features, origin, block->top};
    const unsigned blocks =
        unsigned(gk_panels(rows) * (TILE / GROUP) * gk_ceil_div(block->features, CHUNK));
    (form.bits ? pack_bits : pack_bytes)<<<blocks, THREADS, 0, gk_stream(call)>>>(from, form);
    return gk_launched();
}
