// Decoding genotypes and alignments, on the host.
#pragma once

#include "core/common.h"

// Each call is `ploidy` alleles: 0, 1, -1 if missing, or -2 to pad a lower ploidy. Its count is -1
// if any allele is missing or all are padding. A haploid call among longer ones counts twice, as in
// a .bed. Returns the index of the first allele that is none of those four, or -1.
int64_t gk_count_alleles(const int8_t *alleles, int64_t calls, int64_t ploidy, int8_t *counts);

// Aligned DNA in four bits a site, the low half of a byte first: one bit for each of A, C, G and T,
// and none where the base is missing.
// Packs `sites` letters of each record into a row of `packed`. False if one of them is not DNA.
bool gk_pack_bases(int threads, const char *const *letters, int64_t records, int64_t sites,
                   uint8_t *packed);

// Gives `count` sites of each packed row as 0 to 3, or -1 if missing. They are those `listed`, or
// if that is NULL, those from `first` on.
void gk_unpack_bases(int threads, const uint8_t *const *rows, int64_t records, int64_t first,
                     const int64_t *listed, int64_t count, int8_t *values);

typedef struct {
    int64_t variants;   // How many were read.
    int64_t bytes;      // The length of the column.
    int64_t wrong_line; // The offset of the first line that is no variant, or -1.
} gk_bim_scan;

// Copies field number `wanted` of each variant to `column`, with a line feed after each, and its
// position to `positions`. A variant has `width` fields between spaces or tabs. Blank lines, and
// those that start with #, are skipped. The text must end with a line end.
gk_bim_scan gk_scan_bim(const char *text, int64_t size, int width, int wanted, char *column,
                        int64_t *positions);

enum { GK_WORD_CALLS = 32 };

// Some samples' calls, in a line for each variant.
typedef struct {
    const uint8_t *const *lines;
    const bool *exchanged;  // For each line, whether its other allele is counted.
    const int64_t *samples; // Their places in a line.
    int64_t variants, sample_count;
    bool is_bed; // A call is two bits, as in a .bed. Otherwise it is a byte: a count, or -1.
} gk_calls;

// Fills a row of words for each sample with its calls as a .bed codes them, padded with missing
// ones.
void gk_gather_calls(int threads, const gk_calls *calls, uint64_t *words);

// Each pair is a row of `a` and a row of `b`, of `width` words. Adds to its three counts the
// variants at which both are called, both are heterozygous, and they are opposite homozygotes.
void gk_count_calls(int threads, const uint64_t *a, const uint64_t *b, int64_t width,
                    const int64_t (*pairs)[2], int64_t pair_count, int64_t (*counts)[3]);
