// The one list of metrics. Python and Dask learn all that they know of a metric from it.
#pragma once

#include <stddef.h>

#include "core/distance/metric/metric.h"

enum {
    GK_CAN_SKIP = 1, // It can leave out missing values.
    GK_COMPARES = 2, // It subtracts or compares values, so that rounding them could change it.
    GK_BOOLEAN = 4,  // SciPy gives its function of this name booleans.
};

typedef struct {
    const char *name;
    const char *aliases, *keywords; // Separated by spaces. Both NULL if it is for internal use.
    gk_step_kind step;
    gk_finish_kind finish;
    gk_preparation preparation;
    int traits;
} gk_metric_entry;

// Ends with an entry without a name.
extern const gk_metric_entry gk_catalogue[];

// If results on parts of the features can be combined, the power of the differences that the metric
// adds up: infinity for a maximum, and 2 where `p` may change it. Otherwise 0.
double gk_summed_power(const gk_metric_entry *entry);
