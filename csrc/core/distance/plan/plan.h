// The plan of a job: its device, its blocks, and the engine for each block.
//
// Planning only reads rates and shapes. It touches no data, so it is tested without a GPU.
#pragma once

#include "core/distance/distance.h"
#include "core/distance/search/backend.h"

// What becomes of a job's distances, as far as that takes time or memory.
typedef struct {
    double pairs;      // How many are computed.
    bool single;       // They are float32.
    bool counted;      // Each comes with its count of shared features.
    double host_bytes; // Of the results that end on the host.
    // The working memory that they take, for each pair and for each row of a block, and besides.
    double pair_bytes, row_bytes, fixed_bytes;
    double most_pairs, most_columns; // In a block; 0 for any number.
    bool moves; // They are sent home block by block, which overlaps with the next block.
    bool once;  // One walk is all that reads the inputs, unless the metric measures their rows.
} gk_result;

typedef struct {
    gk_rates rates;
    gk_engine forced;
    bool single, triangle; // The results are float32; and are only those above a diagonal.
    int64_t rows, columns, features; // Of a block.
    bool revisits;                   // Some rows are in more than one block.
    bool hold;                       // Fetch the inputs whole, once.
    bool holds_totals;               // Every row's totals and map fit on the back end.
    bool crowded;                    // Inputs that are kept take over two thirds of the memory.
    int64_t pack_bytes;              // For packed rows.
    int64_t sum_bytes;               // At least three times a block's sums.
} gk_plan;

// Begins a plan with what does not depend on memory.
gk_plan gk_start_plan(const gk_job *job, const gk_result *result, gk_rates rates, gk_engine forced);

// device.c

// Chooses the device, begins the call there, and has the weights placed (gk_weigh). `screen` is
// NULL unless the job is a search that it can serve, whose `k` is 0 for a radius.
gk_status gk_plan_device(gk_call *call, gk_job *job, const gk_result *result,
                         const gk_screen_kind *screen, int64_t k);

// How long a job takes on the call's device, once its inputs are there.
double gk_job_seconds(const gk_call *call, const gk_job *job, const gk_result *result,
                      const gk_screen_kind *screen, int64_t k);

// gpu_rates.c: as `screen_rate` in gk_search_ops.
GK_EXTERN double gk_gpu_screen_rate(const gk_card *card, gk_screen_kind kind);

// blocks.c

// Cuts the job into blocks that fit the call's memory budget.
gk_status gk_plan_blocks(gk_call *call, const gk_job *job, const gk_result *result, gk_plan *plan);

// Whether the plan would decode a side, or send it, more than once.
bool gk_rereads(const gk_call *call, const gk_job *job, const gk_plan *plan, gk_side side);

// engine.c

typedef struct {
    gk_loop loop;
    double seconds;        // Infinite if the loop cannot run.
    int64_t pass_features; // How many of the block's features one pass may take.
    double cost;           // As in gk_block.
    bool thin;
} gk_choice;

GK_EXTERN gk_engine gk_engine_of(gk_loop loop);

// Whether knowing the block's values could save more time than inspecting them takes. The
// block serves as scratch for the loops that are weighed.
bool gk_is_worth_inspecting(const gk_plan *plan, gk_block *block);

// Sets the block's loop to the fastest that keeps the numerical contract. `profile` is NULL if the
// values were not inspected. `excluded` has bit `1 << loop` for each loop that has given the block
// up.
gk_choice gk_plan_engine(const gk_plan *plan, const gk_profile *profile, unsigned excluded,
                         gk_block *block);

// Whether codes from an alphabet (operand/alphabet.h) are likely to save more time than making them
// takes.
bool gk_is_worth_recoding(const gk_plan *plan, const gk_profile *profile, gk_block block);

// A whole job under some metric, with the shapes and types of its rows but no data.
gk_block gk_as_one_block(const gk_plan *plan, const gk_job *job, const gk_metric *metric);

// gk_plan_engine for that block, as if memory were no object.
gk_choice gk_plan_as_one_block(const gk_plan *plan, const gk_job *job, const gk_metric *metric,
                               const gk_profile *profile);

// formula.c

// Gives cosine, correlation or negative_dot as exact sums of whole numbers, if the values are such.
bool gk_exact_formula(const gk_metric *metric, const gk_profile *profile, gk_metric *exact);

// Whether there is such a formula, and it saves more than `extra_seconds`.
bool gk_prefers_exact(const gk_plan *plan, const gk_job *job, const gk_profile *profile,
                      double extra_seconds);

// Gives braycurtis, jaccard, sokalsneath, yule or boolean dice as one sum and the two rows' totals.
// It holds if no value is negative.
bool gk_totals_formula(const gk_job *job, gk_metric *formula);

// Whether there is such a formula, or for negative_dot may be an exact one, and it saves more than
// finding the totals takes.
bool gk_prefers_totals(const gk_plan *plan, const gk_job *job);

// With very few rows on a side, measuring and scaling every row costs more than its pairs do. This
// gives cosine as three sums of the rows as they are, if that is so.
void gk_one_pass_formula(const gk_call *call, const gk_job *job, gk_metric *metric);
