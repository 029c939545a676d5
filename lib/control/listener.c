#include "control/listener.h"

#include <stdio.h>

#include "base/error.h"
#include "os/file.h"
#include "weir_protocol.h"

void weir_server_remove_socket(int directory)
{
    (void)weir_file_remove(directory, WEIR_SOCKET_NAME);
}

/* An address holds 107 bytes. A longer path is reached through the directory's descriptor. */
static int bind_socket(const struct weir_server_place *place, int fd)
{
    char path[WEIR_PATH_SIZE + sizeof WEIR_SOCKET_NAME];
    (void)snprintf(path, sizeof path, "%s/" WEIR_SOCKET_NAME, place->path);
    const int result = weir_sys_bind(fd, path);
    if (result != -ENAMETOOLONG) {
        return result;
    }
    (void)snprintf(path, sizeof path, "/proc/thread-self/fd/%d/" WEIR_SOCKET_NAME,
                   place->directory);
    return weir_sys_bind(fd, path);
}

int weir_listener_open(const struct weir_server_place *place, struct weir_error *error)
{
    const int fd = weir_sys_socket();
    /* The name takes the mode of the socket, so it is never open to others. */
    int result = fd < 0 ? fd : weir_sys_set_mode(fd, S_IRUSR | S_IWUSR);
    result = result < 0 ? result : bind_socket(place, fd);
    if (result == 0 && place->user != 0 && weir_sys_user() == 0) {
        result = weir_sys_set_user_at(place->directory, WEIR_SOCKET_NAME, place->user);
    }
    result = result < 0 ? result : weir_sys_listen(fd);
    if (result < 0 && fd >= 0) {
        weir_listener_close(place, fd);
    }
    return result < 0
               ? weir_fail_system(error, result, "cannot serve %s/" WEIR_SOCKET_NAME, place->path)
               : fd;
}

void weir_listener_close(const struct weir_server_place *place, int fd)
{
    weir_server_remove_socket(place->directory);
    weir_sys_close(fd);
}
