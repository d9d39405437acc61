// From calls as VCF Zarr holds them to counts of allele 1.
#include "cpu/genotypes/genotypes.h"

enum { MISSING = -1, PADDING = -2 };

// The valid alleles become 0 to 3.
GK_INLINE uint8_t rank_of(int8_t allele) {
    return (uint8_t)(allele - PADDING);
}

// Returns the OR of every allele's rank. With a constant ploidy, the loop is vectorised.
GK_INLINE uint8_t count(const int8_t *restrict alleles, int64_t calls, int64_t ploidy,
                        int8_t *restrict counts) {
    uint8_t seen = 0;
    for (int64_t i = 0; i < calls; i++) {
        uint8_t copies = 0, missing = 0, called = 0;
        for (int64_t k = 0; k < ploidy; k++) {
            const int8_t allele = alleles[i * ploidy + k];
            seen |= rank_of(allele);
            copies += allele == 1;
            missing |= allele == MISSING;
            called += allele != PADDING;
        }
        copies += ploidy > 1 && called == 1 ? copies : 0;
        counts[i] = (int8_t)(copies | -(missing | (called == 0)));
    }
    return seen;
}

int64_t gk_count_alleles(const int8_t *alleles, int64_t calls, int64_t ploidy, int8_t *counts) {
    const uint8_t seen =
        ploidy == 2 ? count(alleles, calls, 2, counts) : count(alleles, calls, ploidy, counts);
    if (seen <= rank_of(1)) return -1;
    int64_t wrong = 0;
    while (wrong < calls * ploidy - 1 && rank_of(alleles[wrong]) <= rank_of(1)) wrong++;
    return wrong;
}
