/*
 * Any bytes as a NATS server's. A frame lies within the input, needs its last byte and no more, and
 * leads to a verdict that is safe to print.
 */
#include <stdlib.h>
#include <string.h>

#include <weir.h>

#include "nats_reader.h"
#include "require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require_within(struct nats_text part, struct nats_text whole)
{
    require(part.size == 0 ||
            (part.bytes >= whole.bytes && part.bytes + part.size <= whole.bytes + whole.size));
}

static void check_meaning(const struct nats_frame *frame)
{
    const struct nats_verdict verdict = nats_read_verdict(frame);
    const struct nats_text payload = frame->text;

    require(verdict.outcome >= WEIR_SINK_DONE && verdict.outcome <= WEIR_SINK_REFUSED);
    require(verdict.outcome != WEIR_SINK_DONE ||
            memmem(payload.bytes, payload.size, "\"seq\"", 5) != NULL);
    for (const char *byte = verdict.reason; *byte != '\0'; byte++) {
        require(*byte >= ' ' && *byte <= '~');
    }
    require_within(verdict.stream, payload);
    require(nats_read_capacity(payload).max_bytes == 0 ||
            memmem(payload.bytes, payload.size, "max_bytes", 9) != NULL);
    require_within(nats_json_member(payload, "error"), payload);
    require(!nats_read_info(payload).has_headers ||
            memmem(payload.bytes, payload.size, "true", 4) != NULL);
}

static void check_frame(const struct nats_frame *frame, struct nats_text input)
{
    const struct nats_text exact = {input.bytes, frame->size};

    require(frame->size > 0 && frame->size <= input.size);
    require_within(frame->subject, exact);
    require_within(frame->headers, exact);
    require_within(frame->text, exact);
    require(nats_read_frame(exact).size == frame->size);
    require(nats_read_frame((struct nats_text){exact.bytes, exact.size - 1}).operation ==
            NATS_INCOMPLETE);
    check_meaning(frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct nats_text input = {(const char *)data, size};

    /* Also as a bare payload, which spares the fuzzer from finding a matching length. */
    check_meaning(&(struct nats_frame){.text = input});
    for (;;) {
        const struct nats_frame frame = nats_read_frame(input);

        if (frame.operation == NATS_INCOMPLETE || frame.operation == NATS_BROKEN) {
            return 0;
        }
        check_frame(&frame, input);
        input = (struct nats_text){input.bytes + frame.size, input.size - frame.size};
    }
}
