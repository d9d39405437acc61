// Copies between the host and a GPU at the speed of the link.
//
// The driver copies pageable memory on one thread, at a fraction of that speed. Here the array is
// cut into pieces in its own memory order, and each of the pool's threads has a channel: a stream
// and two pinned buffers, through which it gathers or scatters its pieces, converting on the way.
// The channels do not wait for the call's stream, so a copy overlaps with the kernels queued after
// its fence, and they are idle again when it returns.
#include <pthread.h>
#include <stdlib.h>

#include "cpu/copy.h"
#include "cpu/pool.h"
#include "runtime/runtime.cuh"

constexpr int MAX_CHANNELS = 16;      // On a device; a copy that finds them taken gets one more.
constexpr int PIECES_PER_CHANNEL = 2; // Where there is a choice: enough to fill the pipeline.
constexpr int64_t MIN_PIECE_BYTES = 256 << 10, MAX_PIECE_BYTES = 2 << 20;

struct channel {
    cudaStream_t stream;
    char *buffers;       // Two of MAX_PIECE_BYTES.
    cudaEvent_t sent[2]; // When each buffer's upload has left it.
    int64_t uploads;     // Queued during this copy.
    channel *next;
};

static struct {
    channel *idle;
    int count;
} depots[GK_MAX_GPUS];

static pthread_mutex_t depot_lock = PTHREAD_MUTEX_INITIALIZER;

// Creates whatever the channel still lacks.
static cudaError_t equip(channel *own) {
    cudaError_t error = cudaSuccess;
    if (!own->stream) error = cudaStreamCreateWithFlags(&own->stream, cudaStreamNonBlocking);
    for (cudaEvent_t &event : own->sent)
        if (!error && !event) error = cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    if (!error && !own->buffers)
        error = cudaHostAlloc(&own->buffers, 2 * MAX_PIECE_BYTES, cudaHostAllocDefault);
    return error;
}

// Returns how many it found: at least one, unless the host is out of memory.
static int take_channels(int device, channel **channels, int wanted) {
    auto *depot = &depots[device];
    int taken = 0;
    pthread_mutex_lock(&depot_lock);
    for (; taken < wanted; taken++) {
        if (!depot->idle && (taken == 0 || depot->count < MAX_CHANNELS)) {
            depot->idle = (channel *)(calloc(1, sizeof(channel)));
            depot->count += depot->idle != nullptr;
        }
        if (!depot->idle) break;
        channels[taken] = depot->idle;
        depot->idle = depot->idle->next;
    }
    pthread_mutex_unlock(&depot_lock);
    return taken;
}

static void return_channels(int device, channel **channels, int count) {
    pthread_mutex_lock(&depot_lock);
    while (count-- > 0) {
        channels[count]->next = depots[device].idle;
        depots[device].idle = channels[count];
    }
    pthread_mutex_unlock(&depot_lock);
}

struct staging {
    gk_transfer whole;
    gk_boxes cut;
    int device;
    bool pinned;         // The host array needs no buffer.
    cudaStream_t stream; // If not NULL, used in place of the channels' own.
    gk_filler filler;    // If not NULL, it makes the bytes to upload, and there is no host array.
    void *context;
    channel *channels[MAX_CHANNELS];
    int channel_count;
    int error; // A cudaError_t that any thread may set.
};

// Queues a copy in the order of its host side, which keeps traffic on the link contiguous.
static cudaError_t queue(const gk_array *to, const gk_array *from, cudaStream_t stream) {
    const gk_transfer transfer = gk_simplify(to, from, to->device == GK_HOST ? to : from);
    return gk_cuda_queue_copy(&transfer, stream);
}

// A buffer holds the device's elements, bit for bit.
static gk_array buffer_for(const gk_array *on_device, char *memory) {
    gk_array buffer = gk_dense_like(on_device, memory, GK_HOST);
    buffer.swapped = on_device->swapped;
    return buffer;
}

static cudaError_t upload(const staging *job, const gk_transfer *piece, channel *own,
                          cudaStream_t stream) {
    const int64_t turn = own->uploads % 2;
    cudaError_t error = own->uploads++ >= 2 ? cudaEventSynchronize(own->sent[turn]) : cudaSuccess;
    if (error) return error;
    const gk_array buffer = buffer_for(&piece->to, own->buffers + turn * MAX_PIECE_BYTES);
    if (job->filler)
        job->filler(job->context, piece->to.data - job->whole.to.data, buffer.shape[0],
                    buffer.data);
    else
        gk_copy_here(&buffer, &piece->from);
    error = queue(&piece->to, &buffer, stream);
    return error ? error : cudaEventRecord(own->sent[turn], stream);
}

// The other channels keep the link busy while this one scatters, which takes far longer.
static cudaError_t download(const gk_transfer *piece, channel *own, cudaStream_t stream) {
    const gk_array buffer = buffer_for(&piece->from, own->buffers);
    cudaError_t error = queue(&buffer, &piece->from, stream);
    if (!error) error = cudaStreamSynchronize(stream);
    if (!error) gk_copy_here(&piece->to, &buffer);
    return error;
}

static cudaError_t move_piece(staging *job, int64_t index, channel *own) {
    cudaError_t error = equip(own);
    if (error) return error;
    const cudaStream_t stream = job->stream ? job->stream : own->stream;
    const gk_transfer piece = gk_piece(&job->whole, &job->cut, index);
    if (!job->pinned)
        return piece.to.device == GK_HOST ? download(&piece, own, stream)
                                          : upload(job, &piece, own, stream);
    error = gk_cuda_queue_copy(&piece, stream);
    return error ? error : cudaStreamSynchronize(stream);
}

// Pieces that move at the same time lie far apart. Neighbours would fault in the same huge page of
// a fresh array together, and each thread would clear it.
static int64_t spread_out(const staging *job, int64_t index) {
    const int64_t stripes = job->channel_count, stripe = index % stripes, count = job->cut.count;
    return stripe * (count / stripes) + gk_min(stripe, count % stripes) + index / stripes;
}

static void stage_piece(void *context, int64_t index) {
    staging *job = (staging *)context;
    if (__atomic_load_n(&job->error, __ATOMIC_RELAXED)) return;
    cudaError_t error = cudaErrorDeviceUninitialized;
    if (gk_cuda_enter(job->device) == GK_OK) {
        error = move_piece(job, spread_out(job, index), job->channels[gk_seat()]);
        if (error) cudaGetLastError();
        gk_cuda_leave();
    }
    if (error) __atomic_store_n(&job->error, (int)error, __ATOMIC_RELAXED);
}

static gk_status run(gk_call *call, staging *job, int threads) {
    const int count =
        take_channels(call->device, job->channels, (int)gk_min(threads, job->cut.count));
    if (count == 0) return gk_fail(GK_NO_MEMORY, "cannot allocate %zu bytes", sizeof(channel));
    job->channel_count = count;
    const gk_status status = gk_parallel(call, count, job->cut.count, stage_piece, job);
    for (int i = 0; i < count; i++) {
        channel *own = job->channels[i];
        if (own->uploads == 0) continue;
        const cudaError_t error = cudaStreamSynchronize(job->stream ? job->stream : own->stream);
        if (error) job->error = error;
        own->uploads = 0;
    }
    return_channels(call->device, job->channels, count);
    return status != GK_OK ? status : gk_cuda_check((cudaError_t)job->error);
}

static bool is_pinned(const char *data, int64_t bytes) {
    cudaPointerAttributes first, last;
    if (cudaPointerGetAttributes(&first, data) == cudaSuccess && first.type == cudaMemoryTypeHost &&
        cudaPointerGetAttributes(&last, data + bytes - 1) == cudaSuccess)
        return last.type == cudaMemoryTypeHost;
    cudaGetLastError();
    return false;
}

// An element that no buffer could hold becomes a row of bytes.
static gk_status split_elements(gk_array *array) {
    if (array->ndim == GK_MAX_DIMS) return gk_fail(GK_INVALID, "the array has too many dimensions");
    array->shape[array->ndim] = array->itemsize;
    array->strides[array->ndim++] = array->itemsize = 1;
    return GK_OK;
}

gk_status gk_cuda_stage(gk_call *call, const gk_array *to, const gk_array *from,
                        cudaEvent_t after) {
    const gk_memory_ops *memory = &gk_cuda_memory;
    if (to->device == from->device) {
        GK_TRY(memory->wait(call, after));
        return gk_copy_threaded(call, to, from);
    }
    const bool down = to->device == GK_HOST;
    staging job = {};
    job.device = call->device;
    job.whole = gk_simplify(to, from, down ? to : from);
    const gk_array *host = down ? &job.whole.to : &job.whole.from;
    const gk_array *device = down ? &job.whole.from : &job.whole.to;
    const int64_t bytes = gk_size(device) * device->itemsize;
    if (!down) call->uploaded += bytes;

    job.pinned = (call->detached || bytes > MIN_PIECE_BYTES) && gk_is_flat(&job.whole) &&
                 is_pinned(host->data, bytes);
    if (job.pinned && call->detached)
        return gk_cuda_check(gk_cuda_queue_copy(&job.whole, cudaStream_t(call->stream)));
    if (device->itemsize > MIN_PIECE_BYTES) {
        GK_TRY(split_elements(&job.whole.to));
        GK_TRY(split_elements(&job.whole.from));
    }

    const int threads = job.pinned ? 1 : (int)gk_min(call->threads, MAX_CHANNELS);
    const int64_t share = bytes / (threads * PIECES_PER_CHANNEL);
    const int64_t piece_bytes =
        job.pinned ? 1 << 28 : gk_min(gk_max(share, MIN_PIECE_BYTES), MAX_PIECE_BYTES);
    const gk_array order = gk_dense_like(device, nullptr, GK_HOST);
    job.cut = gk_cut_into_boxes(&order, &order, piece_bytes / device->itemsize);

    // A small download just follows the queue. An upload reads the host at once, and the queue
    // may still be writing there.
    if (down && !after && job.cut.count == 1) {
        job.stream = cudaStream_t(call->stream);
        call->waits++;
    } else {
        GK_TRY(memory->wait(call, after));
    }
    return run(call, &job, threads);
}

// Filling a piece takes longer than sending it. So pieces are half the size of a copy's, which
// leaves threads less idle at the end.
gk_status gk_cuda_fill(gk_call *call, void *memory, int64_t bytes, gk_filler filler, void *context,
                       gk_fence after) {
    if (bytes == 0) return GK_OK;
    call->uploaded += bytes;
    staging job = {};
    job.device = call->device;
    job.filler = filler;
    job.context = context;
    job.whole.to = job.whole.from = gk_dense(memory, GK_U8, call->device, 1, &bytes);
    const int threads = (int)gk_min(call->threads, MAX_CHANNELS);
    const int64_t share = bytes / (2 * threads * PIECES_PER_CHANNEL);
    job.cut = gk_cut_into_boxes(&job.whole.to, &job.whole.to,
                                gk_min(gk_max(share, MIN_PIECE_BYTES / 2), MAX_PIECE_BYTES / 2));
    GK_TRY(gk_cuda_memory.wait(call, after));
    return run(call, &job, threads);
}
