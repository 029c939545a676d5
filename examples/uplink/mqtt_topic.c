#include "mqtt_topic.h"

#include "utf8.h"

#define SHARE "$share/"

static bool is_allowed(uint32_t character)
{
    return character >= ' ' && (character < 0x7F || character > 0x9F) &&
           (character < 0xFDD0 || character > 0xFDEF) && (character & 0xFFFEU) != 0xFFFE;
}

bool mqtt_text_is_valid(struct mqtt_bytes text)
{
    bool is_valid = text.size <= MQTT_MAX_TEXT_BYTES;

    for (size_t index = 0; index < text.size && is_valid;) {
        uint32_t character = 0;
        const size_t length = utf8_decode(text.bytes + index, text.size - index, &character);

        is_valid = length > 0 && is_allowed(character);
        index += length;
    }
    return is_valid;
}

bool mqtt_topic_is_valid(struct mqtt_bytes topic)
{
    return topic.size > 0 && mqtt_text_is_valid(topic) &&
           memchr(topic.bytes, '+', topic.size) == NULL &&
           memchr(topic.bytes, '#', topic.size) == NULL;
}

const char *mqtt_filter_unshared(const char *filter)
{
    if (strncmp(filter, SHARE, strlen(SHARE)) != 0) {
        return filter;
    }
    const char *group = filter + strlen(SHARE);
    const size_t size = strcspn(group, "/+#");

    return size > 0 && group[size] == '/' ? group + size + 1 : "";
}

bool mqtt_filter_is_valid(const char *filter)
{
    const char *levels = mqtt_filter_unshared(filter);

    for (const char *sign = levels; (sign = strpbrk(sign, "+#")) != NULL; sign++) {
        const bool ends_level = sign[1] == '\0' || (sign[1] == '/' && sign[0] == '+');

        if ((sign > levels && sign[-1] != '/') || !ends_level) {
            return false;
        }
    }
    return levels[0] != '\0' && mqtt_text_is_valid(mqtt_bytes_of(filter));
}

bool mqtt_filter_covers(const char *filter, struct mqtt_bytes other)
{
    if (other.size > 0 && other.bytes[0] == '$' && filter[0] != '$') {
        return false;
    }
    while (filter[0] != '#') {
        const size_t size = strcspn(filter, "/");
        const char *slash = memchr(other.bytes, '/', other.size);
        const struct mqtt_bytes level = {other.bytes, slash != NULL ? (size_t)(slash - other.bytes)
                                                                    : other.size};

        if (filter[0] == '+' ? mqtt_bytes_are(level, "#")
                             : level.size != size || memcmp(level.bytes, filter, size) != 0) {
            return false;
        }
        if (slash == NULL || filter[size] == '\0') {
            /* "a/#" matches "a" too. */
            return slash == NULL && (filter[size] == '\0' || filter[size + 1] == '#');
        }
        filter += size + 1;
        other = (struct mqtt_bytes){slash + 1, other.size - level.size - 1};
    }
    return true;
}
