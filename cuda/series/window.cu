// Windows. A block loads one tile's terms into shared memory, scans each period in both directions,
// and adds a suffix to a prefix for each result. Global memory is read and written with threads
// side by side; in between, each thread owns a run of consecutive terms.
#include "series/series.cuh"

namespace {

constexpr int RUN = WINDOW_TERMS / THREADS, WARPS = THREADS / 32;
static_assert(RUN % 2 == 1 && WINDOW_TERMS < 4096, "see WINDOW_TERMS and Divisor");

// The order in which threads visit a tile: across the lanes first, or along each.
struct Order {
    bool across;
    Divisor fastest;
};

struct Geometry {
    Order reading, writing;
    Divisor period;
};

// A dense tile is one lane whose elements are contiguous in every array, so that the addresses of a
// thread's visits differ by constants.
template <bool Dense>
struct Place {
    unsigned lane, position;

    __device__ static Place visit(int j, const Order &order) {
        const unsigned turn = j * THREADS + threadIdx.x;
        if (Dense) return {0, turn};
        const unsigned slow = order.fastest.quotient(turn),
                       fast = turn - slow * order.fastest.value;
        return order.across ? Place{fast, slow} : Place{slow, fast};
    }

    __device__ bool is_within(unsigned lanes, unsigned count) const {
        return (Dense || lane < lanes) && position < count;
    }

    __device__ int64_t offset(const gk_array &array, int64_t itemsize) const {
        if (Dense) return position * itemsize;
        return lane * array.strides[array.ndim - 2] + position * array.strides[array.ndim - 1];
    }
};

template <typename Convert>
__device__ __forceinline__ void convert_each(const uint64_t (&bits)[RUN], double (&values)[RUN],
                                             Convert convert) {
#pragma unroll
    for (int j = 0; j < RUN; j++) values[j] = static_cast<double>(convert(bits[j]));
}

__device__ __forceinline__ void to_doubles(const uint64_t (&bits)[RUN], const gk_array &array,
                                           double (&values)[RUN]) {
    const gk_type type = array.type;
    const int unused = 64 - 8 * static_cast<int>(array.itemsize);
    if (type == GK_F64)
        convert_each(bits, values, [](uint64_t x) { return __longlong_as_double(int64_t(x)); });
    else if (type == GK_F32)
        convert_each(bits, values, [](uint64_t x) { return __uint_as_float(uint32_t(x)); });
    else if (type == GK_F16)
        convert_each(bits, values, [](uint64_t x) { return gk_half_to_float(uint16_t(x)); });
    else if (type == GK_BOOL)
        convert_each(bits, values, [](uint64_t x) { return x != 0; });
    else if (type == GK_I8 || type == GK_I16 || type == GK_I32 || type == GK_I64)
        convert_each(bits, values, [=](uint64_t x) { return int64_t(x << unused) >> unused; });
    else
        convert_each(bits, values, [](uint64_t x) { return x; });
}

// Fills all of `terms`: lane after lane, `count` terms from `start` on and then zeros.
template <bool Dense>
__device__ __forceinline__ void
load_terms(const gk_window_job &job, const Order &order, const gk_window_tile &tile,
           const gk_array &a, const gk_array &b, int64_t start, int count, double *terms) {
    const auto load = [&](const gk_array &array, double(&values)[RUN]) {
        const char *corner = gk_window_corner(&array, &tile, start);
        uint64_t bits[RUN];
        gather(bits, array.itemsize, [&](int j, int itemsize, const char **at) {
            const auto place = Place<Dense>::visit(j, order);
            *at = corner + place.offset(array, itemsize);
            return place.is_within(tile.lanes, count);
        });
        to_doubles(bits, array, values);
    };
    double x[RUN], y[RUN];
    load(a, x);
    if (!job.plain) {
        load(b, y);
#pragma unroll
        for (int j = 0; j < RUN; j++) x[j] = (x[j] - y[j]) * (x[j] - y[j]);
    }
#pragma unroll
    for (int j = 0; j < RUN; j++) {
        const auto place = Place<Dense>::visit(j, order);
        const bool in_a_lane = !Dense && place.is_within(job.lanes, job.span);
        terms[in_a_lane ? place.lane * job.span + place.position : j * THREADS + threadIdx.x] =
            x[j];
    }
}

// Forward, `sums` get each position's prefix; backward, its suffix. They may be `terms` themselves.
// The threads take their runs in the direction of the scan.
template <bool Forward>
__device__ __forceinline__ void scan(const double *terms, double *sums, Divisor period) {
    __shared__ double warp_sums[WARPS];
    const int thread = static_cast<int>(threadIdx.x), lane = thread % 32, warp = thread / 32;
    const int step = Forward ? 1 : -1;
    const int first = Forward ? thread * RUN : WINDOW_TERMS - 1 - thread * RUN;
    const int phase = first - static_cast<int>(period.quotient(first)) * period.value;
    const int behind =
        Forward ? phase : period.value - 1 - phase; // Terms of the period before ours.
    const int ahead = period.value - behind;

    double own[RUN], open = 0; // `open` is the sum since the last period began.
#pragma unroll
    for (int j = 0, left = ahead; j < RUN; j++) {
        const double sum = open + terms[first + step * j];
        own[j] = Forward ? open : sum;
        const bool ends = --left == 0;
        open = ends ? 0 : sum;
        if (ends) left = period.value;
    }

    const int reach = (behind + RUN - 1) / RUN; // The threads that hold those earlier terms.
    const int links = ahead > RUN ? min(reach, lane) : 0;
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const double earlier = __shfl_up_sync(ALL_LANES, open, distance);
        if (distance <= links) open += earlier;
    }
    if (lane == 31) warp_sums[warp] = open;
    const double previous = __shfl_up_sync(ALL_LANES, open, 1);
    __syncthreads();
    double outside = 0; // From earlier warps.
    for (int other = warp - 1, covered = lane; other >= 0 && covered < reach;
         other--, covered += 32)
        outside += warp_sums[other];
    const double carried = lane > 0 && reach > 0 ? outside + previous : outside;
#pragma unroll
    for (int j = 0; j < RUN; j++) sums[first + step * j] = j < ahead ? own[j] + carried : own[j];
    if (Forward && thread == THREADS - 1) sums[WINDOW_TERMS] = ahead > RUN ? open + outside : open;
}

// Adds each lane's middle to its last term, and so to every suffix.
__device__ void add_middles(const gk_window_job &job, const gk_window_tile &tile, double *terms) {
#pragma unroll 1
    for (int lane = static_cast<int>(threadIdx.x); lane < tile.lanes; lane += THREADS) {
        const char *at = gk_window_corner(&job.middles, &tile, tile.number) +
                         lane * job.middles.strides[job.middles.ndim - 2];
        terms[(lane + 1) * job.span - 1] += *reinterpret_cast<const double *>(at);
    }
}

__device__ void store_pieces(const gk_window_job &job, const gk_window_tile &tile,
                             const double *suffixes, const double *prefixes) {
    const int64_t *strides = job.out.strides + job.out.ndim - 2;
    const bool undivided = job.width == job.span;
#pragma unroll 1
    for (int lane = static_cast<int>(threadIdx.x); lane < tile.lanes; lane += THREADS) {
        char *at = gk_window_corner(&job.out, &tile, 2 * tile.number) + lane * strides[0];
        const int first = lane * job.span, cut = first + job.width;
        *reinterpret_cast<double *>(at) = undivided ? suffixes[first] : prefixes[cut];
        *reinterpret_cast<double *>(at + strides[1]) = undivided ? 0 : suffixes[cut];
    }
}

template <bool Dense, typename Result>
__device__ __forceinline__ void store_windows(const gk_window_job &job, const Order &order,
                                              const gk_window_tile &tile, const double *suffixes,
                                              const double *prefixes) {
    char *corner = gk_window_corner(&job.out, &tile, tile.number * job.advance);
#pragma unroll
    for (int j = 0; j < RUN; j++) {
        const auto place = Place<Dense>::visit(j, order);
        const unsigned slot = place.lane * job.span + place.position;
        if (place.is_within(tile.lanes, tile.results))
            *reinterpret_cast<Result *>(corner + place.offset(job.out, sizeof(Result))) =
                static_cast<Result>(suffixes[slot] + prefixes[slot]);
    }
}

template <bool Dense>
__global__ void __launch_bounds__(THREADS, Dense ? 4 : 3)
    window_kernel(const __grid_constant__ gk_window_job job, const Geometry geometry) {
    __shared__ double suffixes[WINDOW_TERMS], prefixes[WINDOW_TERMS + 1];
    const gk_window_tile tile = gk_window_tile_at(&job, blockIdx.x);
    const int64_t start = tile.number * job.advance;
    const bool joined = job.form == GK_JOINED_WINDOWS;

    load_terms<Dense>(job, geometry.reading, tile, job.a, job.b, start, tile.terms, suffixes);
    if (joined)
        load_terms<Dense>(job, geometry.reading, tile, job.far_a, job.far_b, start + 1,
                          tile.results - 1, prefixes);
    __syncthreads();
    if (joined)
        add_middles(job, tile, suffixes); // The first scan's barrier comes before their use.
    scan<true>(joined ? prefixes : suffixes, prefixes, geometry.period);
    scan<false>(suffixes, suffixes, geometry.period);
    __syncthreads();

    const double *ends = joined ? prefixes : prefixes + job.width;
    if (job.form == GK_PIECES)
        store_pieces(job, tile, suffixes, prefixes);
    else if (job.out.type == GK_F32)
        store_windows<Dense, float>(job, geometry.writing, tile, suffixes, ends);
    else
        store_windows<Dense, double>(job, geometry.writing, tile, suffixes, ends);
}

bool is_dense(const gk_array &array) {
    return array.strides[array.ndim - 1] == array.itemsize;
}

Order order_of(const gk_window_job *job, bool across) {
    return {across, Divisor(across ? job->lanes : job->span)};
}

} // namespace

gk_status gk_cuda_window(gk_call *call, const gk_window_job *job) {
    const int64_t *strides = job->out.strides + job->out.ndim - 2;
    const Geometry geometry = {order_of(job, job->across),
                               order_of(job, gk_abs(strides[0]) < gk_abs(strides[1])),
                               Divisor(job->form == GK_WHOLE_WINDOWS ? job->width : job->span)};
    const bool dense =
        job->lanes == 1 && is_dense(job->a) && is_dense(job->b) && is_dense(job->out);
    const auto kernel = dense ? window_kernel<true> : window_kernel<false>;
    kernel<<<job->tiles, THREADS, 0, gk_stream(call)>>>(*job, geometry);
    return gk_launched();
}
