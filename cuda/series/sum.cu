// Sums. A team of 1 to 256 threads adds up one part of one total, a stretch at a time. Its threads
// are neighbours when the reduced axis is the fastest in memory, and interleave with other teams'
// when a kept axis is. Each thread adds a few terms plainly and then adds their sum exactly, so the
// error does not grow with the length. A few totals whose terms alternate in memory, as in the
// columns of a narrow matrix, have a kernel of their own, in which one team serves them all.
#include "runtime/runtime.cuh"
#include "series/series.cuh"

constexpr int VECTORS = 4;                // 16-byte loads that a thread has in flight.
constexpr int64_t BUSY_THREADS = 1 << 20; // Several waves on any card.
constexpr int64_t UNSPLIT_STRETCHES = 8;  // So few take no longer than a second launch would.

// For alternating terms: the loads in flight, and blocks enough to keep any card's memory busy.
// Each block ends with a long reduction, so more of them are slower.
constexpr int INTERLEAVED_VECTORS = 8, INTERLEAVED_BLOCKS = 512;

// Loads in flight when they are of one element each.
static constexpr __host__ __device__ int scalars(int64_t itemsize) {
    return itemsize < 4 ? 16 : 8;
}

struct sum_teams {
    bool interleaved;  // The totals' terms alternate, with no holes between them.
    bool vectors;      // The reduced axis is read 16 bytes at a time.
    int size_log2;     // Threads in a team.
    int64_t totals;    // How many there are,
    int64_t padded;    // and the same rounded up to keep teams that share cache lines together.
    int64_t rows;      // Positions in the reduced axes before the last.
    int64_t stretches; // Over all rows.
};

static int ceil_log2(int64_t value) {
    return value > 1 ? 64 - __builtin_clzll(value - 1) : 0;
}

// The threads that read interleaved totals: a multiple of their number, so that each place in a
// thread's vector belongs to the same total at every turn.
static constexpr __host__ __device__ int readers(int totals) {
    return THREADS - THREADS % totals;
}

static bool is_interleaved(const gk_sum_job *job) {
    const gk_array *x = &job->x;
    return job->out.ndim == 1 && x->ndim == 2 && x->shape[0] <= THREADS / 2 &&
           x->strides[0] == x->itemsize && x->strides[1] == x->shape[0] * x->itemsize &&
           gk_size(x) * x->itemsize >= 16 * THREADS;
}

static sum_teams form_teams(const gk_sum_job *job) {
    const gk_array *x = &job->x;
    const int kept = job->out.ndim, axis = x->ndim - 1;
    sum_teams teams = {};
    if (is_interleaved(job)) {
        teams.interleaved = true;
        teams.size_log2 = ceil_log2(THREADS);
        teams.totals = x->shape[0];
        teams.padded = 1;
        teams.stretches = gk_ceil_div(gk_size(x) * x->itemsize / 16,
                                      readers(int(teams.totals)) * INTERLEAVED_VECTORS);
        return teams;
    }
    teams.vectors = x->strides[axis] == x->itemsize && x->shape[axis] * x->itemsize >= 128;
    teams.totals = teams.padded = gk_size(&job->out);
    teams.rows = gk_extent(x, kept, axis);
    const int64_t turns = teams.vectors ? gk_ceil_div(x->shape[axis] * x->itemsize / 16, VECTORS)
                                        : gk_ceil_div(x->shape[axis], scalars(x->itemsize));
    int most = teams.totals * 32 >= BUSY_THREADS / 4 ? 5 : 8; // A warp needs no barrier.
    if (job->across) {
        const int abreast = ceil_log2(gk_min(x->shape[kept - 1], gk_max(32, 128 / x->itemsize)));
        teams.padded = gk_round_up(teams.totals, 1 << abreast);
        most = 8 - abreast;
    }
    teams.size_log2 = int(gk_min(ceil_log2(turns), most));
    teams.stretches = teams.rows * gk_ceil_div(turns, 1 << teams.size_log2);
    return teams;
}

struct boolean {
    uint8_t byte;
    __device__ operator uint8_t() const { return byte != 0; }
};
struct float16 {
    uint16_t bits;
    __device__ operator float() const { return gk_half_to_float(bits); }
};

template <class T>
static __device__ void add_term(double *sum, T element, bool square) {
    const double value = double(element);
    *sum = fma(value, square ? value : 1.0, *sum);
}

template <class T>
static __device__ void add_term(uint64_t *sum, T element, bool square) {
    const auto value = +element, factor = square ? value : 1;
    *sum += uint64_t(value) * uint64_t(factor);
}

template <class T, class Sum>
static __device__ void add_vector(Sum *sum, uint4 vector, bool square) {
    T elements[16 / sizeof(T)];
    memcpy(elements, &vector, 16);
#pragma unroll
    for (const T element : elements) add_term(sum, element, square);
}

// Bytes go four to an instruction.
template <class Word>
static __device__ Word sum_of_bytes(uint4 vector, bool square) {
    const unsigned words[] = {vector.x, vector.y, vector.z, vector.w};
    Word sum = 0;
#pragma unroll
    for (const unsigned word : words)
        sum = __dp4a(Word(word), Word(square ? word : 0x01010101), sum);
    return sum;
}

template <>
__device__ void add_vector<int8_t>(uint64_t *sum, uint4 vector, bool square) {
    *sum += sum_of_bytes<int>(vector, square);
}
template <>
__device__ void add_vector<uint8_t>(uint64_t *sum, uint4 vector, bool square) {
    *sum += sum_of_bytes<unsigned>(vector, square);
}
template <>
__device__ void add_vector<boolean>(uint64_t *sum, uint4 vector, bool) {
    *sum += __popc(__vsetne4(vector.x, 0) | __vsetne4(vector.y, 0) << 1 |
                   __vsetne4(vector.z, 0) << 2 | __vsetne4(vector.w, 0) << 3);
}

// One thread's share of a stretch of a contiguous row. The first stretch also takes the elements
// before the first aligned vector and after the last.
template <class T, class Sum>
static __device__ Sum sum_vectors(const char *row, int64_t length, int64_t stretch, int member,
                                  int size, bool square) {
    constexpr int WIDTH = 16 / sizeof(T);
    const T *elements = (const T *)row;
    const int head = int(-uintptr_t(row) % 16 / sizeof(T));
    const int64_t count = (length - head) / WIDTH, first = stretch * size * VECTORS + member;
    const uint4 *from = (const uint4 *)(elements + head) + first;
    const int left = int(gk_min(count - first, size * VECTORS));
    uint4 vectors[VECTORS];
#pragma unroll
    for (int j = 0; j < VECTORS; j++) vectors[j] = j * size < left ? from[j * size] : uint4{};
    Sum sum = 0;
    if (stretch == 0) {
        const int ends = int(length - count * WIDTH);
#pragma unroll 1
        for (int i = member; i < ends; i += size)
            add_term(&sum, elements[i < head ? i : i + count * WIDTH], square);
    }
#pragma unroll
    for (int j = 0; j < VECTORS; j++) add_vector<T>(&sum, vectors[j], square);
    return sum;
}

template <class T, class Sum>
static __device__ Sum sum_scalars(const char *row, int64_t length, int64_t stride, int64_t stretch,
                                  int member, int size, bool square) {
    constexpr int LOADS = scalars(sizeof(T));
    const int64_t first = stretch * size * LOADS + member;
    const int left = int(gk_min(length - first, size * LOADS));
    const char *from = row + first * stride;
    T elements[LOADS];
#pragma unroll
    for (int j = 0; j < LOADS; j++, from += size * stride)
        elements[j] = j * size < left ? *(const T *)from : T{};
    Sum sum = 0;
#pragma unroll
    for (const T element : elements) add_term(&sum, element, square);
    return sum;
}

template <class Sum>
struct running_sum;

template <>
struct running_sum<double> {
    gk_wide sum = {0, 0};
    __device__ void add(double term) { gk_wide_add(&sum, term); }
    __device__ double value() const { return gk_wide_value(sum); }
};

template <>
struct running_sum<uint64_t> {
    uint64_t sum = 0;
    __device__ void add(uint64_t term) { sum += term; }
    __device__ uint64_t value() const { return sum; }
};

// The sum over a team of `size` threads that lie `step` apart, in the first of them.
template <class Sum>
static __device__ Sum sum_over_team(Sum sum, int member, int size, int step) {
    __shared__ Sum shared[THREADS];
    const int reach = size * step;
    for (; step < min(reach, 32); step *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, step);
    if (step >= reach) return sum;
    shared[threadIdx.x] = sum;
    __syncthreads();
    if (member == 0)
        for (int other = step; other < reach; other += step) sum += shared[threadIdx.x + other];
    return sum;
}

template <class T, class Sum>
static __global__ void __launch_bounds__(THREADS)
    sum_kernel(const __grid_constant__ gk_sum_job job, const sum_teams teams) {
    const int kept = job.out.ndim, axis = job.x.ndim - 1, thread = int(threadIdx.x);
    const int size = 1 << teams.size_log2, abreast = THREADS >> teams.size_log2;
    const int member = job.across ? thread >> (8 - teams.size_log2) : thread & (size - 1);
    const int64_t team = int64_t{abreast} * blockIdx.x +
                         (job.across ? thread & (abreast - 1) : thread >> teams.size_log2);
    const int64_t part = job.parts > 1 ? team / teams.padded : 0;
    const int64_t index = team - part * teams.padded;
    const bool active = index < teams.totals && part < job.parts;

    running_sum<Sum> running;
    if (active) {
        const char *origin = job.x.data + gk_offset(&job.x, 0, kept, index);
        const int64_t length = job.x.shape[axis], stride = job.x.strides[axis];
        for (int64_t turn = part; turn < teams.stretches; turn += job.parts) {
            const char *row = origin;
            int64_t stretch = turn;
            if (teams.rows > 1) {
                stretch = turn / teams.rows;
                row += gk_offset(&job.x, kept, axis, turn - stretch * teams.rows);
            }
            running.add(
                teams.vectors
                    ? sum_vectors<T, Sum>(row, length, stretch, member, size, job.square)
                    : sum_scalars<T, Sum>(row, length, stride, stretch, member, size, job.square));
        }
    }
    const Sum sum = sum_over_team(running.value(), member, size, job.across ? abreast : 1);
    gk_number number;
    memcpy(&number, &sum, sizeof number);
    if (active && member == 0) gk_sum_store(&job, index, teams.totals, part, number);
}

// Adds up the rows of a matrix in shared memory, pairwise, into its first row.
template <class Sum>
static __device__ void fold_rows(Sum *matrix, int rows, int columns) {
    __syncthreads();
    while (rows > 1) {
        const int kept = (rows + 1) / 2;
        for (int i = int(threadIdx.x); i < (rows - kept) * columns; i += THREADS)
            matrix[i] += matrix[i + kept * columns];
        rows = kept;
        __syncthreads();
    }
}

// A block adds up one part of every total. It reads the array as one row of vectors, with a sum
// for each place in a vector.
template <class T, class Sum>
static __global__ void __launch_bounds__(THREADS)
    interleaved_sum_kernel(const __grid_constant__ gk_sum_job job, const sum_teams teams) {
    constexpr int WIDTH = 16 / sizeof(T), LOADS = INTERLEAVED_VECTORS;
    const int thread = int(threadIdx.x), totals = int(teams.totals), size = readers(totals);
    const T *elements = (const T *)job.x.data;
    const int head = int(-uintptr_t(elements) % 16 / sizeof(T));
    const int64_t length = totals * job.x.shape[1], count = (length - head) / WIDTH;

    running_sum<Sum> running[WIDTH];
    for (int64_t turn = blockIdx.x; turn < teams.stretches && thread < size; turn += job.parts) {
        const int64_t first = turn * size * LOADS + thread;
        const uint4 *from = (const uint4 *)(elements + head) + first;
        const int left = int(gk_min(count - first, size * LOADS));
        uint4 vectors[LOADS];
#pragma unroll
        for (int j = 0; j < LOADS; j++) vectors[j] = j * size < left ? from[j * size] : uint4{};
        Sum sums[WIDTH] = {};
#pragma unroll
        for (const uint4 vector : vectors) {
            T terms[WIDTH];
            memcpy(terms, &vector, 16);
#pragma unroll
            for (int i = 0; i < WIDTH; i++) add_term(&sums[i], terms[i], job.square);
        }
#pragma unroll
        for (int i = 0; i < WIDTH; i++) running[i].add(sums[i]);
    }

    __shared__ Sum shared[THREADS * WIDTH];
#pragma unroll
    for (int i = 0; i < WIDTH; i++) shared[thread * WIDTH + i] = running[i].value();
    fold_rows(shared, size * WIDTH / totals, totals);
    if (thread >= totals) return;
    const int total = (head + thread) % totals;
    Sum sum = shared[thread];
    if (blockIdx.x == 0) { // The elements before the first aligned vector and after the last.
        for (int i = total; i < head; i += totals) add_term(&sum, elements[i], job.square);
        for (int64_t i = length - totals + total; i >= head + count * WIDTH; i -= totals)
            add_term(&sum, elements[i], job.square);
    }
    gk_number number;
    memcpy(&number, &sum, sizeof number);
    gk_sum_store(&job, total, totals, blockIdx.x, number);
}

template <class T, class Sum = double>
static auto kernel_of(bool interleaved) {
    return interleaved ? interleaved_sum_kernel<T, Sum> : sum_kernel<T, Sum>;
}

template <class T, class Wrapping = T>
static auto for_integers(bool whole, bool interleaved) {
    return whole ? kernel_of<Wrapping, uint64_t>(interleaved) : kernel_of<T>(interleaved);
}

static auto kernel_for(gk_type type, bool whole, bool interleaved) {
    switch (type) {
    case GK_BOOL: return for_integers<boolean>(whole, interleaved);
    case GK_I8: return for_integers<int8_t>(whole, interleaved);
    case GK_U8: return for_integers<uint8_t>(whole, interleaved);
    case GK_I16: return for_integers<int16_t>(whole, interleaved);
    case GK_U16: return for_integers<uint16_t>(whole, interleaved);
    case GK_I32: return for_integers<int32_t>(whole, interleaved);
    case GK_U32: return for_integers<uint32_t>(whole, interleaved);
    case GK_I64: return for_integers<int64_t, uint64_t>(whole, interleaved);
    case GK_U64: return for_integers<uint64_t>(whole, interleaved);
    case GK_F16: return kernel_of<float16>(interleaved);
    case GK_F32: return kernel_of<float>(interleaved);
    default: return kernel_of<double>(interleaved);
    }
}

static gk_status launch(gk_call *call, const gk_sum_job *job) {
    const sum_teams teams = form_teams(job);
    const int64_t blocks = gk_ceil_div(job->parts * teams.padded << teams.size_log2, THREADS);
    const auto kernel = kernel_for(job->x.type, gk_is_integer(job->out.type), teams.interleaved);
    kernel<<<unsigned(blocks), THREADS, 0, gk_stream(call)>>>(*job, teams);
    return gk_launched();
}

int64_t gk_cuda_sum_parts(const gk_sum_job *job) {
    const sum_teams teams = form_teams(job);
    const int64_t wanted =
        teams.interleaved ? INTERLEAVED_BLOCKS : BUSY_THREADS / (teams.padded << teams.size_log2);
    if (wanted <= 2 || teams.stretches <= UNSPLIT_STRETCHES) return 1;
    return gk_min(wanted, teams.stretches / 2);
}

gk_status gk_cuda_sum(gk_call *call, const gk_sum_job *job) {
    if (job->out.device != GK_HOST || job->parts > 1 || !job->last) return launch(call, job);
    char *mailbox; // For a lone total, which the host awaits.
    GK_TRY(gk_take_mailbox(&mailbox));
    gk_sum_job mailed = *job;
    mailed.out.data = mailbox;
    gk_status status = launch(call, &mailed);
    if (status == GK_OK) status = gk_cuda_memory.wait(call, nullptr);
    if (status == GK_OK) memcpy(job->out.data, mailbox, job->out.itemsize);
    gk_return_mailbox(mailbox);
    return status;
}
