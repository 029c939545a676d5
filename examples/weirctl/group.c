/* Moves and forgets groups. */
#include "commands.h"
#include "position.h"

enum status command_group_reset(const struct request *request)
{
    const struct position position = position_of(request->arguments);
    const uint32_t whence = position.whence != 0 ? position.whence : WEIR_SEEK_START;
    struct weir_error error;
    const int result =
        weir_group_reset(request->balancer, request->operands[0], request->operands[1],
                         position.partition, whence, position.target, &error);
    return report_result(result, &error);
}

enum status command_group_delete(const struct request *request)
{
    struct weir_error error;
    return report_result(weir_group_delete(request->balancer, request->operands[0], &error),
                         &error);
}
