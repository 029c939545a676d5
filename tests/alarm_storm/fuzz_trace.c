/* Any bytes are either refused with a line, or give ordered alarms that survive being serialized.
 */
#include <stdlib.h>
#include <string.h>

#include "source.h"
#include "text.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void require(bool condition)
{
    if (!condition) {
        abort();
    }
}

static void check_alarm(const struct source *source, uint32_t number)
{
    struct alarm alarm;
    char json[ALARM_MAX_JSON_BYTES];
    source_alarm(source, number, &alarm);
    require(alarm.device < source->devices && alarm.key < source->keys && alarm.offset_ns >= 0);
    require(number == 1 || alarm.row[-1].start_ns <= alarm.row->start_ns);
    const size_t size = (size_t)alarm_serialize(&alarm, json, sizeof json);
    require(size < sizeof json && text_is_utf8(json) && strpbrk(json, "\n\r\t") == NULL);
    uint32_t claimed;
    int64_t sent_ns;
    require(alarm_identify(json, size, &claimed, &sent_ns) && claimed == number);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct trace trace;
    struct source source;
    struct failure failure = {""};
    if (!trace_parse(&trace, (const char *)bytes, size, &failure)) {
        require(strncmp(failure.text, "line ", 5) == 0);
        return 0;
    }
    source_from_trace(&source, &trace);
    for (uint32_t number = 1; number <= source.count; number++) {
        check_alarm(&source, number);
    }
    trace_free(&trace);
    return 0;
}
