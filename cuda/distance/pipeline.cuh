// Feeds a tile loop: packed slabs stream through a ring of stages in shared memory.
//
// Packing has already put each slab in the order that the loop reads, so these are plain copies.
#pragma once

#include "distance/tiles.cuh"

struct gk_slabs {
    const char *a, *b;
};

extern __shared__ __align__(1024) char gk_stages[];

// Launches a tile loop with `bytes` of stages, or as many as the card has.
template <class... Parameters, class... Arguments>
static gk_status gk_launch_tiles(gk_call *call, void (*kernel)(gk_tiling, Parameters...), int bytes,
                                 const gk_tiling &tiling, Arguments... arguments) {
    bytes = int(gk_min(bytes, gk_card_of(call)->shared_bytes));
    GK_CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    kernel<<<tiling.grid, THREADS, bytes, gk_stream(call)>>>(tiling, arguments...);
    return gk_launched();
}

static __device__ __forceinline__ unsigned shared_address(const void *pointer) {
    return unsigned(__cvta_generic_to_shared(pointer));
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// One thread asks the copy engine, and a barrier for each stage counts the bytes in.
template <int BYTES, int STAGES>
struct ring {
    unsigned barriers;

    __device__ ring() {
        __shared__ uint64_t storage[STAGES];
        barriers = shared_address(storage);
        if (threadIdx.x > 0) return;
        for (int stage = 0; stage < STAGES; stage++)
            asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(barriers + 8 * stage)
                         : "memory");
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    static __device__ bool asks() { return threadIdx.x == 0; }
    __device__ void request(int stage, char *to, gk_slabs from) const {
        const unsigned barrier = barriers + 8 * stage;
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier),
                     "n"(2 * BYTES)
                     : "memory");
        for (int side = 0; side < 2; side++)
            asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                         "[%0], [%1], %2, [%3];" ::"r"(shared_address(to + side * BYTES)),
                         "l"(side ? from.b : from.a), "n"(BYTES), "r"(barrier)
                         : "memory");
    }
    static __device__ void commit() {}
    static __device__ void before_barrier() {}
    __device__ void await(int stage, int lap) const {
        asm volatile("{ .reg .pred done;\n"
                     "again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;\n"
                     "@!done bra again; }" ::"r"(barriers + 8 * stage),
                     "r"(lap % 2)
                     : "memory");
    }
};

#else

// Every thread copies its share: asynchronously from Ampere on.
template <int BYTES, int STAGES>
struct ring {
    static __device__ bool asks() { return true; }
    __device__ void request(int, char *to, gk_slabs from) const {
#pragma unroll
        for (int at = 0; at < 2 * BYTES; at += THREADS * 16) {
            const char *source = (at < BYTES ? from.a : from.b) + at % BYTES + threadIdx.x * 16;
            char *target = to + at + threadIdx.x * 16;
#if __CUDA_ARCH__ >= 800
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(target)),
                         "l"(source)
                         : "memory");
#else
            *(uint4 *)target = *(const uint4 *)source;
#endif
        }
    }
    static __device__ void commit() {
#if __CUDA_ARCH__ >= 800
        asm volatile("cp.async.commit_group;" ::: "memory");
#endif
    }
    static __device__ void before_barrier() {
#if __CUDA_ARCH__ >= 800
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
#endif
    }
    __device__ void await(int, int) const {}
};

#endif

// Calls `consume(step, slabs)` with each step's two slabs of BYTES in shared memory, while those
// that `source(step)` names for the next STAGES - 1 steps are on their way. Afterwards the shared
// memory is free.
template <int BYTES, int STAGES, class Source, class Consume>
static __device__ __forceinline__ void gk_pipeline(int steps, Source source, Consume consume) {
    const ring<BYTES, STAGES> copies{};
    const auto request = [&](int step, int stage) {
        if (step < steps && copies.asks())
            copies.request(stage, gk_stages + stage * 2 * BYTES, source(step));
        copies.commit();
    };
    for (int step = 0; step < STAGES - 1; step++) request(step, step);
    for (int step = 0; step < steps; step++) {
        const int stage = step % STAGES;
        copies.before_barrier();
        __syncthreads(); // Everyone is done with the last step, whose stage is filled next.
        request(step + STAGES - 1, (step + STAGES - 1) % STAGES);
        copies.await(stage, step / STAGES);
        __syncwarp();
        consume(step, gk_slabs{gk_stages + stage * 2 * BYTES, gk_stages + (stage * 2 + 1) * BYTES});
    }
    __syncthreads();
}
