/* Moves and forgets groups. */
#include "commands.h"

#include <string.h>

/* True if that cannot be told. */
static bool has_group(struct proxy *proxy, const char *group)
{
    struct buffer list = {0};
    struct weir_error error;
    const int count = proxy_list(proxy, WEIR_CALL_GROUP_LIST, NULL, sizeof(struct weir_group_info),
                                 &list, &error);
    const struct weir_group_info *cursors = (const void *)list.bytes;
    bool is_found = count < 0;
    for (int index = 0; index < count && !is_found; index++) {
        is_found = strcmp(cursors[index].group, group) == 0;
    }
    buffer_free(&list);
    return is_found;
}

enum status command_group_reset(const struct request *request)
{
    const char *group = request->operands[0];
    const bool is_new = !has_group(request->proxy, group);
    struct position position = position_of(request->arguments);
    struct weir_error error;
    position.whence = position.whence != 0 ? position.whence : WEIR_SEEK_START;
    const int result = proxy_group_reset(request->proxy, group, request->operands[1], position,
                                         options_has(request->arguments, OPTION_FORCE), &error);
    const enum status status = report_result(result, &error);
    if (result == WEIR_E_BUSY) {
        (void)report(status, "--force takes the partitions from them, and they go on from there");
    } else if (result >= 0 && is_new) {
        (void)report(status,
                     "made the group %s, which did not exist; a topic that rejects now keeps "
                     "messages for it",
                     group);
    }
    return status;
}

enum status command_group_delete(const struct request *request)
{
    struct weir_error error;
    return report_result(proxy_group_delete(request->proxy, request->operands[0], &error), &error);
}
