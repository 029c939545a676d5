/* Adds, removes, rebalances and promotes brokers. */
#include "commands.h"
#include "output.h"
#include "progress.h"

#include <string.h>
#include <sys/stat.h>

#include "units.h"

/* The text is compared too, because a lost broker's directory may no longer exist. */
static bool is_same_directory(const char *left, const char *right)
{
    struct stat one;
    struct stat other;
    size_t length = strlen(right);
    while (length > 1 && right[length - 1] == '/') {
        length--;
    }
    return (strlen(left) == length && strncmp(left, right, length) == 0) ||
           (stat(left, &one) == 0 && stat(right, &other) == 0 && one.st_dev == other.st_dev &&
            one.st_ino == other.st_ino);
}

/* Finds the broker that the operand names: digits are an id, and anything else a path. */
static enum status find_broker(const struct request *request, uint32_t *id)
{
    const char *wanted = request->operands[0];
    struct buffer list = {0};
    struct weir_error error;
    uint64_t number = 0;
    const bool by_id = units_parse_count(wanted, &number);
    bool is_found = false;
    const int count = proxy_list(request->proxy, WEIR_CALL_BROKER_LIST, NULL,
                                 sizeof(struct weir_broker_info), &list, &error);
    const struct weir_broker_info *brokers = (const void *)list.bytes;
    for (int index = 0; index < count && !is_found; index++) {
        *id = brokers[index].id;
        is_found = by_id ? *id == number : is_same_directory(brokers[index].path, wanted);
    }
    buffer_free(&list);
    if (count < 0 || is_found) {
        return report_result(count, &error);
    }
    return report(STATUS_FAILED, "there is no broker '%s'; 'weirctl broker %s list' shows them",
                  wanted, request->directory);
}

enum status command_broker_add(const struct request *request)
{
    const bool removable = options_has(request->arguments, OPTION_REMOVABLE);
    struct weir_error error;
    const int id = proxy_broker_add(request->proxy, request->operands[0],
                                    removable ? WEIR_BROKER_REMOVABLE : 0, &error);
    if (id < 0) {
        return report_result(id, &error);
    }
    struct buffer text = {0};
    buffer_format(&text, "%d\n", id);
    return output_print(&text);
}

enum status command_broker_remove(const struct request *request)
{
    struct weir_error error;
    uint32_t id = 0;
    if (find_broker(request, &id) != STATUS_DONE) {
        return STATUS_FAILED;
    }
    progress_start("moving copies", NULL, 0);
    const int result = proxy_broker_remove(request->proxy, id, &error);
    progress_stop();
    return report_result(result, &error);
}

enum status command_broker_rebalance(const struct request *request)
{
    struct weir_error error;
    progress_start("rebalancing", NULL, 0);
    const int result = proxy_broker_rebalance(request->proxy, &error);
    progress_stop();
    return report_result(result, &error);
}

enum status command_broker_promote(const struct request *request)
{
    struct weir_error error;
    uint32_t id = 0;
    if (find_broker(request, &id) != STATUS_DONE) {
        return STATUS_FAILED;
    }
    const int count = proxy_broker_promote(request->proxy, id, &error);
    if (count < 0) {
        return report_result(count, &error);
    }
    struct buffer text = {0};
    buffer_format(&text, "%d partition%s promoted\n", count, report_plural((uint64_t)count));
    return output_print(&text);
}
