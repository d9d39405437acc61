// Windows. A block loads one tile's terms into shared memory, scans each period in both directions,
// and adds a suffix to a prefix for each result. Global memory is read and written with threads
// side by side; in between, each thread owns a run of consecutive terms.
#include "series.cuh"

namespace {

constexpr int RUN = WINDOW_TERMS / THREADS, WARPS = THREADS / 32;
static_assert(RUN % 2 == 1 && WINDOW_TERMS < 4096, "see WINDOW_TERMS and Divisor");

// The order in which threads visit a tile: across the lanes first, or along each.
struct Order {
    bool across;
    Divisor fastest;
};

struct Geometry {
    int64_t along; // gk_window_tiles_along
    Order reading, writing;
    Divisor period;
};

struct Place {
    int lane, position;
};

template <bool ManyLanes>
__device__ Place place_of(int j, const Order &order) {
    const int visit = j * THREADS + static_cast<int>(threadIdx.x);
    if (!ManyLanes) return {0, visit};
    const int slow = order.fastest.quotient(visit), fast = visit - slow * order.fastest.value;
    return order.across ? Place{fast, slow} : Place{slow, fast};
}

__device__ int64_t offset_of(Place place, const gk_array &array) {
    return place.lane * array.strides[array.ndim - 2] +
           place.position * array.strides[array.ndim - 1];
}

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
template <bool ManyLanes>
__device__ __forceinline__ void
load_terms(const gk_window_job &job, const Order &order, const gk_window_tile &tile,
           const gk_array &a, const gk_array &b, int64_t start, int count, double *terms) {
    const auto start_loads = [&](const gk_array &array, uint64_t(&bits)[RUN], int lanes) {
        const char *corner = gk_window_corner(&array, &tile, start);
        gather(bits, array.itemsize, [&](int j, const char **at) {
            const Place place = place_of<ManyLanes>(j, order);
            *at = corner + offset_of(place, array);
            return place.lane < lanes && place.position < count;
        });
    };
    uint64_t a_bits[RUN], b_bits[RUN];
    start_loads(a, a_bits, tile.lanes);
    start_loads(b, b_bits, job.plain ? 0 : tile.lanes);
    double x[RUN], y[RUN];
    to_doubles(a_bits, a, x);
    to_doubles(b_bits, b, y);
#pragma unroll
    for (int j = 0; j < RUN; j++) {
        int slot = j * THREADS + static_cast<int>(threadIdx.x);
        if (ManyLanes && order.across && slot < job.lanes * job.span) {
            const Place place = place_of<ManyLanes>(j, order);
            slot = place.lane * job.span + place.position;
        }
        const double difference = x[j] - y[j];
        terms[slot] = job.plain ? x[j] : difference * difference;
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
    const int phase = first - period.quotient(first) * period.value;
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
        const double earlier = __shfl_up_sync(WHOLE_WARP, open, distance);
        if (distance <= links) open += earlier;
    }
    if (lane == 31) warp_sums[warp] = open;
    const double previous = __shfl_up_sync(WHOLE_WARP, open, 1);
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

template <bool ManyLanes>
__global__ void __launch_bounds__(THREADS, 3)
    window_kernel(const __grid_constant__ gk_window_job job, const Geometry geometry) {
    __shared__ double suffixes[WINDOW_TERMS], prefixes[WINDOW_TERMS + 1];
    const gk_window_tile tile = gk_window_tile_at(&job, geometry.along, blockIdx.x);
    const int64_t start = tile.number * job.advance;
    const bool joined = job.form == GK_JOINED_WINDOWS;

#pragma unroll 1
    for (int far = 0; far <= joined; far++)
        load_terms<ManyLanes>(job, geometry.reading, tile, far ? job.far_a : job.a,
                              far ? job.far_b : job.b, start + far,
                              far ? tile.results - 1 : tile.terms, far ? prefixes : suffixes);
    __syncthreads();
    scan<true>(joined ? prefixes : suffixes, prefixes, geometry.period);
    scan<false>(suffixes, suffixes, geometry.period);
    __syncthreads();

    if (job.form == GK_PIECES) {
        char *corner = gk_window_corner(&job.out, &tile, 2 * tile.number);
        for (int lane = static_cast<int>(threadIdx.x); lane < tile.lanes; lane += THREADS) {
            const int first = lane * job.span, cut = first + job.width;
            const bool undivided = job.width == job.span;
            *reinterpret_cast<double *>(corner + offset_of({lane, 0}, job.out)) =
                undivided ? suffixes[first] : prefixes[cut];
            *reinterpret_cast<double *>(corner + offset_of({lane, 1}, job.out)) =
                undivided ? 0 : suffixes[cut];
        }
        return;
    }

    double middles[RUN] = {};
    if (joined) {
        const char *corner = gk_window_corner(&job.middles, &tile, tile.number);
#pragma unroll
        for (int j = 0; j < RUN; j++) {
            const int lane = min(place_of<ManyLanes>(j, geometry.writing).lane, tile.lanes - 1);
            middles[j] =
                *reinterpret_cast<const double *>(corner + offset_of({lane, 0}, job.middles));
        }
    }
    char *corner = gk_window_corner(&job.out, &tile, start);
    const double *ends = joined ? prefixes : prefixes + job.width;
#pragma unroll
    for (int j = 0; j < RUN; j++) {
        const Place place = place_of<ManyLanes>(j, geometry.writing);
        if (place.lane >= tile.lanes || place.position >= tile.results) continue;
        const int slot = place.lane * job.span + place.position;
        const double sum = suffixes[slot] + middles[j] + ends[slot];
        char *at = corner + offset_of(place, job.out);
        if (job.out.type == GK_F32)
            *reinterpret_cast<float *>(at) = static_cast<float>(sum);
        else
            *reinterpret_cast<double *>(at) = sum;
    }
}

Order order_of(const gk_window_job *job, bool across) {
    return {across, Divisor(across ? job->lanes : job->span)};
}

} // namespace

gk_status gk_cuda_window(gk_call *call, const gk_window_job *job) {
    const int64_t *strides = job->out.strides + job->out.ndim - 2;
    const Geometry geometry = {gk_window_tiles_along(job), order_of(job, job->across),
                               order_of(job, gk_abs(strides[0]) < gk_abs(strides[1])),
                               Divisor(job->form == GK_WHOLE_WINDOWS ? job->width : job->span)};
    const auto kernel = job->lanes > 1 ? window_kernel<true> : window_kernel<false>;
    const auto blocks = static_cast<unsigned>(gk_window_tiles(job));
    kernel<<<blocks, THREADS, 0, gk_stream(call)>>>(*job, geometry);
    return gk_cuda_check(cudaGetLastError());
}
