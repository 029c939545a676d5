/*
 * LMDB as a log, for one producer and a backlog: integer keys appended through a cursor, values
 * written in place, a thousand to a transaction, and no sync at all.
 */
#include "systems/systems.h"

#include <lmdb.h>

#define TRANSACTION_MESSAGES 1000
#define ENVIRONMENT_FLAGS (MDB_NOSYNC | MDB_NOMEMINIT)

struct database {
    MDB_env *environment;
    MDB_txn *transaction;
    MDB_cursor *cursor;
    MDB_dbi table;
    size_t size;
};

static void expect(int result)
{
    if (result != MDB_SUCCESS) {
        fail("lmdb: %s", mdb_strerror(result));
    }
}

static void *database_open(const struct workload *workload, const char *directory)
{
    const uint64_t map_bytes = 2 * workload->messages * workload->message_bytes + 16 * MIB;
    struct database *database = allocate(1, sizeof *database);
    database->size = workload->message_bytes;
    expect(mdb_env_create(&database->environment));
    expect(mdb_env_set_mapsize(database->environment, (size_t)(map_bytes / MIB * MIB)));
    expect(mdb_env_open(database->environment, directory, ENVIRONMENT_FLAGS, 0600));
    expect(mdb_txn_begin(database->environment, NULL, 0, &database->transaction));
    expect(mdb_dbi_open(database->transaction, NULL, MDB_INTEGERKEY, &database->table));
    expect(mdb_txn_commit(database->transaction));
    return database;
}

static void begin(struct database *database, unsigned flags)
{
    expect(mdb_txn_begin(database->environment, NULL, flags, &database->transaction));
    expect(mdb_cursor_open(database->transaction, database->table, &database->cursor));
}

static void database_send(void *state, const struct stamp *stamp)
{
    struct database *database = state;
    size_t sequence = (size_t)stamp->sequence;
    if (sequence % TRANSACTION_MESSAGES == 0) {
        begin(database, 0);
    }
    MDB_val key = {sizeof sequence, &sequence};
    MDB_val value = {database->size, NULL};
    expect(mdb_cursor_put(database->cursor, &key, &value, MDB_APPEND | MDB_RESERVE));
    payload_write(value.mv_data, database->size, stamp);
    if (stamp->is_last || (stamp->sequence + 1) % TRANSACTION_MESSAGES == 0) {
        expect(mdb_txn_commit(database->transaction));
    }
}

static void database_receive(void *state, uint32_t group, struct checker *checker)
{
    (void)group;
    struct database *database = state;
    begin(database, MDB_RDONLY);
    while (!checker_is_done(checker)) {
        MDB_val key;
        MDB_val value;
        expect(mdb_cursor_get(database->cursor, &key, &value, MDB_NEXT));
        checker_take(checker, 0, value.mv_data, value.mv_size);
    }
    mdb_cursor_close(database->cursor);
    mdb_txn_abort(database->transaction);
}

const struct transport lmdb_transport = {
    .name = "lmdb", .open = database_open, .send = database_send, .receive = database_receive};
