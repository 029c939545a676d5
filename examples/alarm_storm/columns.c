#include "columns.h"

#include <ctype.h>
#include <string.h>

#include "utf8.h"

#define BLANKS " \t\n"

const struct columns columns_standard = {
    .names = {"alarm_id", "device_id", "start_timestamp", "end_timestamp"},
};

static const char *const roles[COLUMN_COUNT] = {"kind", "device", "start", "end"};

struct parser {
    struct columns *columns;
    struct failure *failure;
    const char *next;
    enum column column; /* whose name is being read */
};

static void skip_blanks(struct parser *parser)
{
    parser->next += strspn(parser->next, BLANKS);
}

static bool refuse_name(const struct parser *parser, const char *problem)
{
    return failure_set(parser->failure, "--columns: %s= %s", roles[parser->column], problem);
}

static bool read_role(struct parser *parser)
{
    skip_blanks(parser);
    for (enum column column = COLUMN_KIND; column < COLUMN_COUNT; column++) {
        const size_t size = strlen(roles[column]);
        if (strncmp(parser->next, roles[column], size) != 0) {
            continue;
        }
        const char *sign = parser->next + size + strspn(parser->next + size, BLANKS);
        if (*sign == '=') {
            parser->column = column;
            parser->next = sign + 1;
            return parser->columns->names[column][0] == '\0' ||
                   refuse_name(parser, "is given twice");
        }
    }
    return failure_set(parser->failure,
                       "--columns takes " COLUMNS_SYNTAX ", not \"%.64s\": a NAME with a comma "
                       "goes in double quotes",
                       parser->next);
}

/* Stops at the closing quote, or without quotes at the comma. */
static bool copy_name(struct parser *parser, bool is_quoted)
{
    char *name = parser->columns->names[parser->column];
    size_t size = 0;
    for (skip_blanks(parser); *parser->next != '\0'; parser->next++) {
        if (is_quoted && strncmp(parser->next, "\"\"", 2) == 0) {
            parser->next++;
        } else if (*parser->next == (is_quoted ? '"' : ',')) {
            break;
        }
        if (size == COLUMNS_MAX_NAME_BYTES) {
            return failure_set(parser->failure, "--columns: %s= is over the limit of %d bytes",
                               roles[parser->column], COLUMNS_MAX_NAME_BYTES);
        }
        name[size++] = *parser->next;
    }
    while (size > 0 && strchr(BLANKS, name[size - 1]) != NULL) {
        name[--size] = '\0';
    }
    return size > 0 || refuse_name(parser, "has no name");
}

static bool close_quote(struct parser *parser)
{
    if (*parser->next != '"') {
        return refuse_name(parser, "has a quote that is never closed");
    }
    parser->next++;
    skip_blanks(parser);
    return *parser->next == ',' || *parser->next == '\0' ||
           refuse_name(parser, "has text after its closing quote");
}

static bool read_name(struct parser *parser)
{
    skip_blanks(parser);
    if (*parser->next != '"') {
        return copy_name(parser, false);
    }
    parser->next++;
    return copy_name(parser, true) && close_quote(parser);
}

static bool check_complete(const struct columns *columns, struct failure *failure)
{
    for (enum column column = COLUMN_KIND; column < COLUMN_END; column++) {
        if (columns->names[column][0] == '\0') {
            return failure_set(failure, "--columns: %s= is missing from " COLUMNS_SYNTAX,
                               roles[column]);
        }
    }
    return true;
}

bool columns_parse(struct columns *columns, const char *text, struct failure *failure)
{
    struct parser parser = {.columns = columns, .failure = failure, .next = text};
    *columns = (struct columns){.are_given = true};
    while (read_role(&parser) && read_name(&parser)) {
        if (*parser.next == '\0') {
            return check_complete(columns, failure);
        }
        parser.next++;
    }
    return false;
}

/* Beyond ASCII: the no-break space, typographic spaces, dashes and quotes, and a stray BOM. */
static bool is_punctuation(uint32_t code)
{
    return code < 0x80 ? !isalnum((int)code)
                       : code == 0xa0 || (code >= 0x2000 && code <= 0x206f) || code == 0xfeff;
}

/* A name from --columns may be in any script. For a standard name, non-ASCII is ignored. */
static const char *skip_punctuation(const struct columns *columns, const char *text)
{
    while (*text != '\0') {
        uint32_t code = (unsigned char)*text;
        const size_t size = columns->are_given ? utf8_decode(text, strnlen(text, 4), &code) : 1;
        if (size == 0 || (columns->are_given ? !is_punctuation(code) : isalnum((int)code))) {
            break;
        }
        text += size;
    }
    return text;
}

/* "Device ID" and "deviceId" are both like device_id. */
static bool is_alike(const struct columns *columns, const char *name, const char *cell)
{
    for (;; cell++, name++) {
        cell = skip_punctuation(columns, cell);
        name = skip_punctuation(columns, name);
        if (*name == '\0' || tolower((unsigned char)*cell) != tolower((unsigned char)*name)) {
            return *cell == *name;
        }
    }
}

enum likeness columns_compare(const struct columns *columns, enum column column, const char *cell)
{
    const char *name = columns->names[column];
    /* An exact match beats a loose one only for a name from --columns. */
    if (columns->are_given && name[0] != '\0' && strcmp(name, cell) == 0) {
        return LIKENESS_EXACT;
    }
    /* A name such as "#" would otherwise be like every empty cell. */
    const bool has_letters = *skip_punctuation(columns, name) != '\0';
    return has_letters && is_alike(columns, name, cell) ? LIKENESS_LOOSE : LIKENESS_NONE;
}
