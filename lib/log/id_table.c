#include "log/id_table.h"

#include "base/bytes.h"
#include "os/sys.h"

#define MOST_SLACK 256U

static size_t bytes_of(const struct weir_id_table *table)
{
    return ((size_t)table->size + table->slack) * sizeof *table->circle +
           (size_t)table->size * sizeof *table->buckets;
}

bool weir_id_table_init(struct weir_id_table *table, uint32_t size)
{
    struct weir_id_table made = {.size = size, .slack = (uint32_t)weir_min(size, MOST_SLACK)};
    *table = (struct weir_id_table){0};
    if (size != 0 && (made.circle = weir_sys_allocate(bytes_of(&made))) != NULL) {
        made.buckets = (struct weir_id_bucket *)(void *)(made.circle + made.size + made.slack);
        *table = made;
    }
    return table->size == size;
}

void weir_id_table_destroy(struct weir_id_table *table)
{
    weir_sys_free(table->circle);
    *table = (struct weir_id_table){0};
}

void weir_id_table_restart(struct weir_id_table *table, uint64_t next)
{
    table->next = next;
    if (table->size != 0) {
        table->place = (uint32_t)(next % (table->size + table->slack));
        memset(table->circle, 0, bytes_of(table));
    }
}

struct weir_id *weir_id_table_at(const struct weir_id_table *table, uint64_t number)
{
    return &table->circle[number % (table->size + table->slack)];
}

bool weir_id_table_search(const struct weir_id_table *table, const struct weir_id *id)
{
    const uint32_t next = (uint32_t)table->next;
    uint32_t back = next - weir_id_table_bucket(table, id)->newest;
    /* A number that has wrapped, or the end of a bucket's first lap, leads to some other id. */
    for (uint32_t passed = 0; back > passed && back <= table->size;) {
        const struct weir_id *other =
            &table->circle[table->place - back +
                           (back > table->place ? table->size + table->slack : 0)];
        if (other->high == id->high && other->low == id->low) {
            return true;
        }
        passed = back;
        back = next - other->previous;
    }
    return false;
}

void weir_id_table_take_back(struct weir_id_table *table)
{
    table->next--;
    table->place = (table->place == 0 ? table->size + table->slack : table->place) - 1;
    const struct weir_id *id = &table->circle[table->place];
    weir_id_table_bucket(table, id)->newest = id->previous;
}
