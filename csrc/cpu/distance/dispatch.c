// The kernels for each combination of instruction sets: the portable ones, overwritten by each
// set in turn with what it does better.
#include <pthread.h>

#include "cpu/distance/kernels.h"

typedef void overwrite(gk_cpu_kernels *kernels);

// Each is in isa/, and may be called only if the processor has its instructions.
overwrite gk_use_portable, gk_use_avx2, gk_use_avx_vnni, gk_use_avx512, gk_use_avx512_vnni,
    gk_use_avx512_vpopcntdq;

static const struct {
    gk_isa needs;
    overwrite *use;
} SETS[] = {
    {0, gk_use_portable},
#ifdef __x86_64__
    {GK_AVX2, gk_use_avx2},
    {GK_AVX2 | GK_AVX_VNNI, gk_use_avx_vnni},
    {GK_AVX512, gk_use_avx512},
    {GK_AVX512 | GK_AVX512_VNNI, gk_use_avx512_vnni},
    {GK_AVX512 | GK_AVX512_VPOPCNTDQ, gk_use_avx512_vpopcntdq},
#endif
};

static gk_cpu_kernels tables[GK_EVERY_ISA + 1];

static void fill_tables(void) {
    const gk_isa supported = gk_supported_isa();
    for (gk_isa isa = 0; isa <= GK_EVERY_ISA; isa++)
        for (size_t set = 0; set < sizeof SETS / sizeof *SETS; set++)
            if ((isa & supported & SETS[set].needs) == SETS[set].needs) SETS[set].use(tables + isa);
}

const gk_cpu_kernels *gk_kernels_of(const gk_call *call) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    return tables + (call->isa & GK_EVERY_ISA);
}
