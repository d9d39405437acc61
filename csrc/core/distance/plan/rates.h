// How fast a back end runs each tile loop. Every choice of device, engine and block size is made
// from these figures: the GPU's are in gpu_rates.c, and the CPU's in cpu/distance/rates.c.
#pragma once

#include "core/card.h"
#include "core/distance/metric/metric.h"

// The tile loops that a back end may have.
typedef enum {
    // Elementwise.
    GK_DOUBLE_LOOP,   // Every step, with weights and missing values. It never gives up.
    GK_FLOAT_LOOP,    // The same on values rounded to float32, guarded where it must be.
    GK_BYTE_ABS_LOOP, // GK_ABS, on codes 0..255.
    // Exact products.
    GK_BYTE_SQUARE_LOOP,  // GK_SQUARE, on codes 0..255.
    GK_BITS_LOOP,         // What gk_plan_planes says.
    GK_SHORT_SQUARE_LOOP, // GK_SQUARE, on codes 0..65,535.
    GK_TABLE_LOOP,        // What gk_plan_tables says.
    // Guarded products, for GK_SQUARE, GK_SPLIT_SQUARE and negative_dot.
    GK_GRAM_FLOAT_LOOP, // To float32's accuracy.
    GK_GRAM_DOUBLE_LOOP,
    GK_LOOPS,
} gk_loop;

typedef struct {
    double rate;           // Terms a second, of one plane or of the plainest step; 0 if absent.
    double launch_seconds; // The fixed cost of a pass.
    double pack_seconds;   // For each packed value, where that can decide between loops.
    int64_t granule;       // Packing pads features to a multiple of this.
    int64_t pair_features; // Finishing a pair takes as long as so many features.
    int64_t panel;         // If not 0, this loop pads rows to a wider panel than gk_rates says.
} gk_loop_rates;

// An elementwise loop's time for a term, relative to its plainest.
typedef struct {
    float of[GK_STEPS];       // 0 for a step that the loop lacks.
    float weighted, skipping; // What each adds to that.
} gk_step_costs;

typedef struct {
    gk_loop_rates loops[GK_LOOPS];
    const gk_step_costs *steps; // For GK_DOUBLE_LOOP and GK_FLOAT_LOOP.
    int64_t panel;              // Packing pads a block's rows to a multiple of this.
    double pass_seconds;        // How long one pass may run; 0 if the back end polls inside passes.
    double inspect_seconds;     // The fixed cost of an inspection,
    double guard_seconds;       // of guarding the float32 loop,
    double measure_seconds;     // and of finding each row's totals.
    double row_seconds;         // For each of those totals.
    double meeting_seconds; // For each sum of a pair that passes through memory to meet the others.
    double read_seconds;    // For each input value, beyond a loop's `pack_seconds`.
    double write_seconds;   // For each byte of a result in host memory, whose pages are fresh.
    double recode_seconds[2]; // To recode a wide value, and a byte (operand/alphabet.h).
    int64_t thin_rows;        // With so few rows on a side, reading wide values takes all the time.
    struct {
        double tile_seconds;          // To start a thread block.
        double lone_tile_factor;      // How much slower one runs with no other to cover its stalls.
        double fold_seconds;          // The fixed cost of adding up the splits,
        double fold_bytes_per_second; // and its rate.
    } split_k;                        // On a GPU.
    struct {
        double share;          // Of the elementwise loops' rates; 0 if there is no such tile.
        double launch_seconds; // The fixed cost of a pass.
        double byte_seconds;   // To read a value that is ready for the step, for each of its bytes;
        double value_seconds;  // and one that must be converted or prepared.
        double k_tile_seconds[2]; // The least that a k-tile takes, by whether it is ready.
        float skipping;           // What skipping gaps adds to a step's cost, beyond gk_step_costs.
    } thin;                       // A GPU's thin tile (thin.h).
} gk_rates;

GK_EXTERN gk_rates gk_gpu_rates(const gk_card *card);

// Infinite if the loop lacks the metric's step.
static inline double gk_step_cost(const gk_step_costs *costs, const gk_metric *metric) {
    if (costs->of[metric->step] == 0) return INFINITY;
    return costs->of[metric->step] + (metric->weighted ? costs->weighted : 0) +
           (metric->skips ? costs->skipping : 0);
}
