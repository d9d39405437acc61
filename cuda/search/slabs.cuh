// The screen's scores of two slabs. They lie in registers as tensor.cuh's sums do.
#pragma once

#include "distance/tensor.cuh"
#include "search/search.cuh"

static_assert(GK_SCREEN_PANEL == TILE && GK_SCREEN_K_TILE == SLAB_ROW, "a k-tile is a slab");

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)

// clang-format off
#define GK_EIGHT_FLOATS(n) "+f"(s[n]), "+f"(s[n + 1]), "+f"(s[n + 2]), "+f"(s[n + 3]), \
                           "+f"(s[n + 4]), "+f"(s[n + 5]), "+f"(s[n + 6]), "+f"(s[n + 7])
#define GK_FLOATS GK_EIGHT_FLOATS(0), GK_EIGHT_FLOATS(8), GK_EIGHT_FLOATS(16), GK_EIGHT_FLOATS(24), \
                  GK_EIGHT_FLOATS(32), GK_EIGHT_FLOATS(40), GK_EIGHT_FLOATS(48), GK_EIGHT_FLOATS(56)

// Dot products of float16.
static __device__ __forceinline__ void score_halves(float (&s)[64], gk_slabs slabs, bool adds) {
    const uint64_t a = describe_slab(slabs.a + threadIdx.x / 128 * (SLAB / 2));
    const uint64_t b = describe_slab(slabs.b);
    asm volatile("wgmma.fence.sync.aligned;" : GK_FLOATS :: "memory");
#pragma unroll
    for (int k = 0; k < SLAB_ROW / 16; k += 2)
        asm volatile(
            "{ .reg .pred adds; setp.ne.b32 adds, %66, 0;\n"
            "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16"
            " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
            "%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,"
            "%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63},"
            " %64, %65, adds, 1, 1, 0, 0; }"
            : GK_FLOATS : "l"(a + k), "l"(b + k), "r"(int(adds || k > 0)));
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 0;" : GK_FLOATS :: "memory");
}
// clang-format on

#else

static __device__ __forceinline__ void multiply_halves(float *s, const unsigned (&a)[4],
                                                       unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
        : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
    for (int i = 0; i < 2; i++)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
            " {%0,%1,%2,%3},{%4,%5},{%6},{%0,%1,%2,%3};"
            : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3])
            : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i ? b1 : b0));
#endif
}

static __device__ __forceinline__ void score_halves(float (&s)[64], gk_slabs slabs, bool adds) {
    if (!adds) {
#pragma unroll
        for (float &sum : s) sum = 0;
    }
#pragma unroll
    for (int byte = 0; byte < SLAB_ROW; byte += 32) {
        unsigned a[4], b[4];
        load_fragment(a, slabs.a, int(threadIdx.x / 32) * 16, byte);
#pragma unroll
        for (int n = 0; n < TILE / 16; n++) {
            load_fragment(b, slabs.b, 16 * n, byte);
            multiply_halves(s + 8 * n, a, b[0], b[2]);
            multiply_halves(s + 8 * n + 4, a, b[1], b[3]);
        }
    }
}

#endif

static __device__ __forceinline__ void add_differences(int &sum, unsigned x, unsigned y) {
    asm("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(y));
}

// Cityblock distances of bytes, of which those past `bytes` are padding.
static __device__ __forceinline__ void score_bytes(int (&s)[64], gk_slabs slabs, int bytes) {
    const int lane = int(threadIdx.x % 32), row = int(threadIdx.x / 32) * 16 + lane / 4;
#pragma unroll 1
    for (int byte = 0; byte < min(bytes, SLAB_ROW); byte += 16) {
        const uint4 a[2] = {*(const uint4 *)(slabs.a + gk_in_slab(row, byte)),
                            *(const uint4 *)(slabs.a + gk_in_slab(row + 8, byte))};
        const char *b[2] = {slabs.b + gk_in_slab(lane % 4 * 2, byte),
                            slabs.b + gk_in_slab(lane % 4 * 2 + 1, byte)};
#pragma unroll
        for (int i = 0; i < 64; i++) {
            const uint4 x = a[i / 2 % 2], y = *(const uint4 *)(b[i % 2] + i / 4 * 8 * SLAB_ROW);
            add_differences(s[i], x.x, y.x), add_differences(s[i], x.y, y.y);
            add_differences(s[i], x.z, y.z), add_differences(s[i], x.w, y.w);
        }
    }
}

template <gk_screen_kind KIND>
using gk_scores = std::conditional_t<KIND == GK_HALF_SCREEN, float, int>[64];

// Adds one k-tile to the sums, which k-tile 0 restarts. `slabs.a` may have more than TILE rows:
// each warp takes its 16.
template <gk_screen_kind KIND>
static __device__ __forceinline__ void gk_score(gk_scores<KIND> &sums, gk_slabs slabs, int k_tile,
                                                int features) {
    if constexpr (KIND == GK_HALF_SCREEN) {
        score_halves(sums, slabs, k_tile > 0);
    } else {
        if (k_tile == 0) {
#pragma unroll
            for (int &sum : sums) sum = 0;
        }
        if constexpr (KIND == GK_BYTE_SCREEN)
            score_bytes(sums, slabs, features - k_tile * SLAB_ROW);
        else
            gk_multiply<true>(sums, slabs);
    }
}
