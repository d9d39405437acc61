// Builds a k-d tree, a level at a time.
#include "core/distance/search/search.h"

int64_t gk_tree_bytes(int64_t features, int64_t leaf) {
    const int64_t node = 26 * features + 20; // With empty ones, there are up to four for a leaf.
    return (leaf == GK_POINT_LEAF) * 8 * features + 4 + GK_ENTRY_BYTES +
           (int64_t)sizeof(gk_row_map) + 4 * node / leaf + 1;
}

gk_status gk_stage_of(gk_call *call, gk_kd_job *job, gk_stage stage, int64_t count, int64_t rows) {
    job->stage = stage, job->count = count;
    job->terms = (double)(rows * (job->screen.metric.features + GK_ROW_TERMS));
    return call->backend->search->kd_stage(call, job);
}

static gk_status run_stages(gk_call *call, gk_kd_job *job) {
    const int64_t rows = job->tree.rows.count, leaf = job->tree.leaf, depth = job->tree.depth;
    if (job->tree.rows.maps) GK_TRY(gk_stage_of(call, job, GK_MAP, rows, 2));
    for (job->level = 0; job->level < depth; job->level++) {
        job->nodes.capacity = leaf << (depth - job->level);
        job->nodes.count = gk_ceil_div(rows, job->nodes.capacity);
        GK_TRY(gk_stage_of(call, job, GK_AIM, job->nodes.count, 2 * leaf));
        GK_TRY(gk_stage_of(call, job, GK_KEY, rows, 1));
        GK_TRY(gk_stage_of(call, job, GK_SPLIT, job->nodes.count, job->nodes.capacity));
    }
    for (; job->level >= 0; job->level--)
        GK_TRY(gk_stage_of(call, job, GK_ENCLOSE, 1LL << job->level, leaf));
    return job->tree.points ? GK_OK : gk_stage_of(call, job, GK_BALL, 3 * (1LL << depth) / 2, leaf);
}

int64_t gk_place_tree(gk_kd_job *job, char *memory) {
    gk_kd_tree *tree = &job->tree;
    const int64_t rows = tree->rows.count, features = job->screen.metric.features;
    for (tree->depth = 0; tree->leaf << tree->depth < rows;) tree->depth++;
    const int64_t nodes = 2LL << tree->depth, words = gk_round_up(rows, 2) + 2 * nodes;
    const bool points = tree->leaf == GK_POINT_LEAF;
    if (memory) {
        tree->order = (int32_t *)memory, tree->boxes = (double *)(tree->order + words);
        tree->lowest = tree->order + rows, tree->labels = tree->lowest + nodes;
        tree->points = points ? tree->boxes + 2 * nodes * features : NULL;
    }
    return 4 * words + 8 * (points ? (2 * nodes + rows) * features
                                   : (nodes + GK_RANKED_TOGETHER) * (3 * features + 1));
}

gk_status gk_build_tree(gk_call *call, gk_kd_job *job) {
    gk_kd_tree *tree = &job->tree;
    const int64_t rows = tree->rows.count, features = job->screen.metric.features;
    if (!tree->order) GK_TRY(gk_allocate(call, gk_place_tree(job, NULL), &tree->order));
    gk_place_tree(job, (char *)tree->order);
    const int64_t maps = gk_maps_rows(&job->screen.metric) * rows * (int64_t)sizeof(gk_row_map);
    const int64_t split = (1LL << tree->depth) / 2; // The most nodes of a level that is split.
    GK_TRY(gk_allocate(call, rows * GK_ENTRY_BYTES + 8 * split * (1 + features) + maps,
                       &job->nodes.entries));
    job->nodes.marks = job->nodes.lengths = (int64_t *)(job->nodes.entries + rows);
    job->directions = (double *)(job->nodes.lengths + split);
    tree->rows.maps = maps ? (gk_row_map *)(job->directions + split * features) : NULL;
    const gk_status status = run_stages(call, job);
    gk_release(call, job->nodes.entries);
    return status;
}
