// The tuned loop for |x - y| and (x - y)^2: each thread keeps 8 x 8 sums in registers.
#include "distance/pack.cuh"
#include "distance/pipeline.cuh"
#include "distance/runs.cuh"
#include "distance/writer.cuh"

constexpr int LEVELS = 16; // In a step: features, or words of four.
constexpr int UNROLL = 8, STAGES = 2;

template <class T>
constexpr int STEP_BYTES = sizeof(T[LEVELS][TILE]);

template <class T, bool SQUARE>
struct term {
    static constexpr int RUN = sizeof(T) == 4 ? 128 : 2048; // Features, for 1e-5 or 1e-12.
    static __device__ T add(T sum, T x, T y) {
        const T gap = x - y;
        return SQUARE ? fma(gap, gap, sum) : sum + fabs(gap);
    }
};

template <>
struct term<unsigned, false> { // Four codes to a word.
    static constexpr int RUN = 0;
    static __device__ unsigned add(unsigned sum, unsigned x, unsigned y) {
        asm("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(y));
        return sum;
    }
};

// A half-warp has eight consecutive rows, and its lanes take the columns a vector at a time.
template <class T>
static __device__ __forceinline__ int column_of_thread(int c) {
    constexpr int WIDTH = gk_vector<T>::WIDTH;
    return (c / WIDTH * 16 + int(threadIdx.x % 16)) * WIDTH;
}

template <class T, bool SQUARE>
static __device__ __forceinline__ void add_level(T (&sums)[64], const T *a, const T *b) {
    constexpr int WIDTH = gk_vector<T>::WIDTH;
    gk_vector<T> x[8 / WIDTH], y[8 / WIDTH];
#pragma unroll
    for (int v = 0; v < 8 / WIDTH; v++) {
        x[v] = *(const gk_vector<T> *)(a + threadIdx.x / 16 * 8 + v * WIDTH);
        y[v] = *(const gk_vector<T> *)(b + column_of_thread<T>(v * WIDTH));
    }
#pragma unroll
    for (int i = 0; i < 64; i++)
        sums[i] = term<T, SQUARE>::add(sums[i], x[i / 8 / WIDTH].at[i / 8 % WIDTH],
                                       y[i % 8 / WIDTH].at[i % WIDTH]);
}

// A thread stages a vector's width of its rows at a time.
constexpr int STAGED_BYTES = THREADS / 16 * STAGED_PITCH * 16;

template <class T>
static __device__ __forceinline__ void emit_tile(const gk_writer &writer, const T (&sums)[64]) {
    constexpr int WIDTH = gk_vector<T>::WIDTH;
    T *staged = (T *)gk_stages + threadIdx.x / 32 * 2 * WIDTH * STAGED_PITCH;
    T *own = staged + threadIdx.x / 16 % 2 * WIDTH * STAGED_PITCH;
#pragma unroll
    for (int top = 0; top < 8; top += WIDTH) {
#pragma unroll
        for (int i = 0; i < 8 * WIDTH; i += WIDTH) {
            gk_vector<T> piece;
#pragma unroll
            for (int e = 0; e < WIDTH; e++) piece.at[e] = sums[8 * top + i + e];
            *(gk_vector<T> *)(own + i / 8 * STAGED_PITCH + column_of_thread<T>(i % 8)) = piece;
        }
        __syncwarp();
#pragma unroll 1
        for (int r = 0; r < WIDTH; r++) {
            T upper[4], lower[4];
            gk_read_staged(staged + r * STAGED_PITCH, upper);
            gk_read_staged(staged + (WIDTH + r) * STAGED_PITCH, lower);
            writer.emit(top + r, upper);
            writer.emit(8 + top + r, lower);
        }
        __syncwarp();
    }
}

template <class T, bool SQUARE>
static __global__ void __launch_bounds__(THREADS, sizeof(T) == 4 ? 2 : 1)
    direct_tiles(const __grid_constant__ gk_tiling tiling, const T *a, const T *b, int levels) {
    constexpr int RUN_STEPS = term<T, SQUARE>::RUN / LEVELS;
    gk_tile tile;
    if (!gk_find_tile(tiling, &tile)) return;
    a += (tile.row * tiling.steps + tile.first) * LEVELS * TILE;
    b += (tile.column * tiling.steps + tile.first) * LEVELS * TILE;
    const bool idle = tile.row * TILE + threadIdx.x / 32 * WARP_ROWS >= tiling.sink.rows;
    levels = idle ? 0 : levels - tile.first * LEVELS;

    T sums[64] = {};
    [[maybe_unused]] gk_totals<T> totals;
    gk_pipeline<STEP_BYTES<T>, STAGES>(
        tile.steps,
        [&](int step) {
            const int64_t offset = int64_t(step) * LEVELS * TILE;
            return gk_slabs{(const char *)(a + offset), (const char *)(b + offset)};
        },
        [&](int step, gk_slabs slabs) {
            if constexpr (RUN_STEPS > 0)
                if (step > 0 && step % RUN_STEPS == 0) totals.end_run(sums, step == RUN_STEPS);
            const T *x = (const T *)slabs.a, *y = (const T *)slabs.b;
            int left = min(levels - step * LEVELS, LEVELS);
#pragma unroll 1
            for (; left >= UNROLL; left -= UNROLL) {
#pragma unroll
                for (int k = 0; k < UNROLL; k++, x += TILE, y += TILE)
                    add_level<T, SQUARE>(sums, x, y);
            }
#pragma unroll 1
            for (; left > 0; left--, x += TILE, y += TILE) add_level<T, SQUARE>(sums, x, y);
        });
    if (idle) return;
    if constexpr (RUN_STEPS > 0)
        if (tile.steps > RUN_STEPS) totals.add_to(sums);
    emit_tile(gk_writer(tiling, tile, 0), sums);
}

template <class T, bool SQUARE>
static gk_status run(gk_call *call, const gk_block *block, int64_t levels) {
    const int steps = int(gk_ceil_div(levels, LEVELS));
    const int bytes = int(gk_max(2 * STAGES * STEP_BYTES<T>, STAGED_BYTES));
    gk_packed<T> packed(call);
    gk_scratch<double> partial(call);
    gk_tiling tiling;
    GK_TRY(gk_pack(call, block, int64_t(steps) * LEVELS, &packed));
    GK_TRY(gk_plan_tiles(call, block, steps, false, &partial, &tiling));
    GK_TRY(gk_launch_tiles(call, direct_tiles<T, SQUARE>, bytes, tiling, packed.a(), packed.b.data,
                           int(levels)));
    return gk_fold_parts(call, block, tiling, partial.data);
}

gk_status gk_cuda_direct(gk_call *call, const gk_block *block) {
    const int64_t features = block->features;
    const bool square = block->metric.step == GK_SQUARE;
    if (block->loop == GK_BYTE_ABS_LOOP)
        return run<unsigned, false>(call, block, gk_ceil_div(features, 4));
    if (block->loop == GK_FLOAT_LOOP)
        return (square ? run<float, true> : run<float, false>)(call, block, features);
    return (square ? run<double, true> : run<double, false>)(call, block, features);
}
