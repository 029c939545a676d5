/*
 * A bare file, for one producer and a backlog: no framing, checksum, timestamp or index.
 *
 * Messages go out in writes of 256 KiB while another thread syncs once a second, as weir does, or
 * each with a sync of its own if the workload is durable.
 */
#include "systems/systems.h"

#include <fcntl.h>
#include <unistd.h>

#define WRITE_BYTES ((size_t)(256 * KIB))
#define LEAST_ALLOCATED_BYTES (16 * MIB)

struct bare_file {
    struct workload workload;
    struct path path;
    int descriptor;
    off_t written;
    off_t read;
    size_t buffered;
    unsigned char *buffer;
};

static void *sync_every_second(void *argument)
{
    const struct bare_file *file = argument;
    for (int64_t due_ns = monotonic_ns() + SECOND;; due_ns += SECOND) {
        sleep_until(due_ns);
        require(fdatasync(file->descriptor) == 0, "sync", file->path.text);
    }
    return NULL;
}

static void *bare_open(const struct workload *workload, const char *directory)
{
    struct bare_file *file = allocate(1, sizeof *file);
    file->workload = *workload;
    file->path = path_join(directory, "log");
    file->buffer = allocate(1, WRITE_BYTES + workload->message_bytes);
    file->descriptor = open(file->path.text, O_RDWR | O_CREAT | O_EXCL, 0600);
    require(file->descriptor >= 0, "make", file->path.text);
    /* It spares each sync an update of the size. A filesystem that refuses is only slower. */
    fallocate(file->descriptor, 0, 0,
              (off_t)(LEAST_ALLOCATED_BYTES + workload->messages * workload->message_bytes));
    if (!workload->is_durable) {
        pthread_detach(thread_start(sync_every_second, file));
    }
    return file;
}

static void write_out(struct bare_file *file, size_t size)
{
    require(pwrite(file->descriptor, file->buffer, size, file->written) == (ssize_t)size, "write",
            file->path.text);
    file->written += (off_t)size;
    file->buffered -= size;
    memmove(file->buffer, file->buffer + size, file->buffered);
}

static void bare_send(void *state, const struct stamp *stamp)
{
    struct bare_file *file = state;
    payload_write(file->buffer + file->buffered, file->workload.message_bytes, stamp);
    file->buffered += file->workload.message_bytes;
    if (file->workload.is_durable) {
        write_out(file, file->buffered);
        require(fdatasync(file->descriptor) == 0, "sync", file->path.text);
    } else if (file->buffered >= WRITE_BYTES) {
        write_out(file, WRITE_BYTES);
    }
}

static void bare_finish(void *state, uint32_t producer)
{
    (void)producer;
    struct bare_file *file = state;
    write_out(file, file->buffered);
}

static void bare_receive(void *state, uint32_t group, struct checker *checker)
{
    (void)group;
    struct bare_file *file = state;
    const size_t size = file->workload.message_bytes;
    const off_t left = file->written - file->read;
    const size_t bytes = left < (off_t)WRITE_BYTES ? (size_t)left : WRITE_BYTES / size * size;
    require(pread(file->descriptor, file->buffer, bytes, file->read) == (ssize_t)bytes, "read",
            file->path.text);
    for (size_t position = 0; position < bytes; position += size) {
        checker_take(checker, 0, file->buffer + position, size);
    }
    file->read += (off_t)bytes;
}

const struct transport pwrite_transport = {.name = "pwrite",
                                           .open = bare_open,
                                           .send = bare_send,
                                           .finish = bare_finish,
                                           .receive = bare_receive};
