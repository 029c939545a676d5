/*
 * Reading a DEFLATE stream.
 *
 * Past its end the input reads as zeros, so that no field needs a check of its own. Whether any of
 * them were used is asked after each block.
 */
#include "deflate.h"

#include <stdbool.h>

#include "base/bytes.h"
#include "deflate_alphabet.h"
#include "huffman.h"

#define HOT static inline __attribute__((always_inline))
#define COLD static __attribute__((noinline, cold))
#define RARELY(condition) __builtin_expect((condition), 0)

/* Words up to these widths take one look-up. Wider ones are rare, and are found bit by bit. */
#define MAIN_BITS 10U
#define DISTANCE_BITS 8U

/* The three alphabets are numbered as one. */
#define FIRST_DISTANCE WEIR_DEFLATE_MAIN_SYMBOLS
#define FIRST_OF_HEADER WEIR_DEFLATE_SYMBOLS

/*
 * An entry says what a word means. From the lowest, its bytes are the width of the word with its
 * extra bits, the width without them beside these flags, and two of value. It is 0 for a word that
 * is too wide for the table or means nothing.
 */
#define IS_LITERAL 0x4000U
#define IS_NUMBER 0x8000U
#define VALUE_SHIFT 16U

/* A match is copied in pieces of this size, and so may write less than two of them past its end. */
#define PIECE 16U

struct reader {
    const uint8_t *in;
    size_t size;
    size_t at;     /* of the first byte that `count` does not cover, which may be past the end */
    uint64_t bits; /* the next lowest. Those beyond `count` are right, or zero */
    uint32_t count;
};

/* The symbols that have words, in the order of those. */
struct code {
    uint16_t of_width[WEIR_HUFFMAN_WIDEST + 1];
    uint16_t symbols[WEIR_HUFFMAN_MOST_SYMBOLS];
};

struct inflater {
    struct reader reader;
    uint8_t *next;
    uint8_t *start;
    uint8_t *end;
    bool has_fixed_codes;
    struct code main;
    struct code distances;
    uint32_t main_table[1U << MAIN_BITS];
    uint32_t distance_table[1U << DISTANCE_BITS];
};

COLD uint64_t load_last_bytes(const uint8_t *in, size_t size, size_t at)
{
    uint64_t bits = 0;
    for (size_t index = size; index > at; index--) {
        bits = bits << 8 | in[index - 1];
    }
    return bits;
}

/* Makes 56 bits ready, which is more than a match takes. */
HOT void refill(struct reader *reader)
{
    const uint64_t bits = RARELY(reader->at + 8 > reader->size)
                              ? load_last_bytes(reader->in, reader->size, reader->at)
                              : weir_load64(reader->in + reader->at);
    reader->bits |= bits << reader->count;
    reader->at += (63 - reader->count) / 8;
    reader->count |= 56;
}

HOT void drop_bits(struct reader *reader, uint32_t count)
{
    reader->bits >>= count;
    reader->count -= count;
}

static __attribute__((noinline)) uint32_t read_bits(struct reader *reader, uint32_t count)
{
    refill(reader);
    const uint32_t bits = (uint32_t)reader->bits & (weir_bit(count) - 1);
    drop_bits(reader, count);
    return bits;
}

/* The bytes of which any bit has been used. */
static size_t bytes_taken(const struct reader *reader)
{
    return reader->at - reader->count / 8;
}

static uint32_t number_entry(uint32_t symbol, uint32_t precision, uint32_t least)
{
    return (least + weir_deflate_symbol_base(symbol, precision)) << VALUE_SHIFT | IS_NUMBER |
           weir_deflate_symbol_extra(symbol, precision);
}

static uint32_t entry_of(uint32_t symbol, uint32_t width)
{
    const uint32_t widths = width << 8 | width;
    if (symbol <= WEIR_DEFLATE_END) {
        return widths | (symbol < WEIR_DEFLATE_END ? symbol << VALUE_SHIFT | IS_LITERAL : 0);
    }
    if (symbol < WEIR_DEFLATE_LAST_LENGTH) {
        return widths + number_entry(symbol - WEIR_DEFLATE_FIRST_LENGTH,
                                     WEIR_DEFLATE_LENGTH_PRECISION, WEIR_DEFLATE_SHORTEST);
    }
    if (symbol == WEIR_DEFLATE_LAST_LENGTH) {
        return widths | WEIR_DEFLATE_LONGEST << VALUE_SHIFT | IS_NUMBER;
    }
    if (symbol - FIRST_DISTANCE < WEIR_DEFLATE_DISTANCES_USED) {
        return widths + number_entry(symbol - FIRST_DISTANCE, WEIR_DEFLATE_DISTANCE_PRECISION, 1);
    }
    return symbol >= FIRST_OF_HEADER ? widths | (symbol - FIRST_OF_HEADER) << VALUE_SHIFT : 0;
}

/* Fails unless the words fill the code. It may also have none, or a single one of one bit. */
static bool sort_symbols(struct code *code, const uint8_t *widths, uint32_t count, uint32_t first)
{
    uint32_t starts[WEIR_HUFFMAN_WIDEST + 1];
    uint32_t used = 0;
    uint32_t filled = 0;
    memset(code->of_width, 0, sizeof code->of_width);
    for (uint32_t symbol = 0; symbol < count; symbol++) {
        code->of_width[widths[symbol]]++;
    }
    for (uint32_t width = 1; width <= WEIR_HUFFMAN_WIDEST; width++) {
        starts[width] = used;
        used += code->of_width[width];
        filled = 2 * filled + code->of_width[width];
    }
    for (uint32_t symbol = 0; symbol < count; symbol++) {
        if (widths[symbol] != 0) {
            code->symbols[starts[widths[symbol]]++] = (uint16_t)(first + symbol);
        }
    }
    return filled == 1U << WEIR_HUFFMAN_WIDEST || (used <= 1 && used == code->of_width[1]);
}

/* The table doubles for each width, which repeats the narrower words for every bit after them. */
static void fill_table(const struct code *code, uint32_t *table, uint32_t table_bits)
{
    const uint16_t *symbol = code->symbols;
    table[0] = 0;
    for (uint32_t width = 1, word = 0; width <= table_bits; width++, word *= 2) {
        memcpy(table + weir_bit(width - 1), table, sizeof *table << (width - 1));
        for (uint32_t left = code->of_width[width]; left > 0; left--) {
            table[weir_huffman_reverse(word++, width)] = entry_of(*symbol++, width);
        }
    }
}

COLD uint32_t find_wide_entry(const struct code *code, uint64_t bits)
{
    uint32_t narrower = 0;
    uint32_t rank = 0; /* of the bits so far, among the words and prefixes of their width */
    for (uint32_t width = 1; width <= WEIR_HUFFMAN_WIDEST; width++, bits >>= 1) {
        rank = 2 * rank + (uint32_t)(bits & 1);
        if (rank < code->of_width[width]) {
            return entry_of(code->symbols[narrower + rank], width);
        }
        rank -= code->of_width[width];
        narrower += code->of_width[width];
    }
    return 0;
}

static bool build_codes(struct inflater *inflater, const uint8_t *widths, uint32_t main_symbols,
                        uint32_t distance_symbols)
{
    if (!sort_symbols(&inflater->main, widths, main_symbols, 0) ||
        !sort_symbols(&inflater->distances, widths + main_symbols, distance_symbols,
                      FIRST_DISTANCE)) {
        return false;
    }
    fill_table(&inflater->main, inflater->main_table, MAIN_BITS);
    fill_table(&inflater->distances, inflater->distance_table, DISTANCE_BITS);
    return true;
}

/* The header's own code borrows the place of the distances. */
static bool read_header_code(struct inflater *inflater)
{
    uint8_t widths[WEIR_DEFLATE_HEADER_SYMBOLS] = {0};
    const uint32_t count = 4 + read_bits(&inflater->reader, 4);
    for (uint32_t place = 0; place < count; place++) {
        widths[weir_deflate_header_symbol(place)] = (uint8_t)read_bits(&inflater->reader, 3);
    }
    if (!sort_symbols(&inflater->distances, widths, sizeof widths, FIRST_OF_HEADER)) {
        return false;
    }
    fill_table(&inflater->distances, inflater->distance_table, WEIR_DEFLATE_HEADER_WIDEST);
    return true;
}

static bool read_widths(struct reader *reader, const uint32_t *table, uint8_t *widths,
                        uint32_t count)
{
    for (uint32_t at = 0; at < count;) {
        refill(reader);
        const uint32_t entry = table[reader->bits % weir_bit(WEIR_DEFLATE_HEADER_WIDEST)];
        const uint32_t symbol = entry >> VALUE_SHIFT;
        if (entry == 0 || (symbol == WEIR_DEFLATE_REPEAT && at == 0)) {
            return false;
        }
        drop_bits(reader, entry % 64);
        if (symbol < WEIR_DEFLATE_REPEAT) {
            widths[at++] = (uint8_t)symbol;
            continue;
        }
        const uint32_t run =
            weir_deflate_run_base(symbol) + read_bits(reader, weir_deflate_run_extra(symbol));
        if (run > count - at) {
            return false;
        }
        memset(widths + at, symbol == WEIR_DEFLATE_REPEAT ? widths[at - 1] : 0, run);
        at += run;
    }
    return true;
}

static bool read_dynamic_codes(struct inflater *inflater)
{
    uint8_t widths[WEIR_DEFLATE_SYMBOLS] = {0};
    const uint32_t main_symbols = WEIR_DEFLATE_FIRST_LENGTH + read_bits(&inflater->reader, 5);
    const uint32_t distance_symbols = 1 + read_bits(&inflater->reader, 5);
    inflater->has_fixed_codes = false;
    return main_symbols <= WEIR_DEFLATE_LAST_LENGTH + 1 && read_header_code(inflater) &&
           read_widths(&inflater->reader, inflater->distance_table, widths,
                       main_symbols + distance_symbols) &&
           build_codes(inflater, widths, main_symbols, distance_symbols);
}

/* They are kept, since a fixed block of ten bits would otherwise cost a whole table. */
static bool take_fixed_codes(struct inflater *inflater)
{
    if (!inflater->has_fixed_codes) {
        uint8_t widths[WEIR_DEFLATE_SYMBOLS];
        weir_deflate_fixed_widths(widths);
        inflater->has_fixed_codes =
            build_codes(inflater, widths, WEIR_DEFLATE_MAIN_SYMBOLS, WEIR_DEFLATE_DISTANCE_SYMBOLS);
    }
    return inflater->has_fixed_codes;
}

HOT uint32_t look_up(const struct code *code, const uint32_t *table, uint32_t table_bits,
                     uint64_t bits)
{
    const uint32_t entry = table[bits % weir_bit(table_bits)];
    return RARELY(entry == 0) ? find_wide_entry(code, bits) : entry;
}

/* An entry of 0 gives 0. */
HOT uint32_t take_number(struct reader *reader, uint32_t entry)
{
    const uint32_t bits = (uint32_t)reader->bits & (weir_bit(entry % 32) - 1);
    drop_bits(reader, entry % 64);
    return (entry >> VALUE_SHIFT) + (bits >> (entry >> 8) % 32);
}

/* What has been copied repeats the pattern, so each step can take twice as much. */
static __attribute__((noinline)) void copy_exactly(uint8_t *to, size_t distance, size_t length)
{
    const uint8_t *from = to - distance;
    for (; length > distance; distance *= 2) {
        memcpy(to, from, distance);
        to += distance;
        length -= distance;
    }
    memcpy(to, from, length);
}

HOT void copy_match(uint8_t *to, size_t room, size_t distance, size_t length)
{
    if (RARELY(distance < PIECE || room < length + 2 * PIECE)) {
        copy_exactly(to, distance, length);
        return;
    }
    const uint8_t *end = to + length;
    do {
        memcpy(to, to - distance, PIECE);
        memcpy(to + PIECE, to + PIECE - distance, PIECE);
        to += 2 * PIECE;
    } while (to < end);
}

/* It works on copies, which stay in registers although a stored byte might alias anything. */
static __attribute__((noinline)) bool read_symbols(struct inflater *inflater)
{
    struct reader reader = inflater->reader;
    uint8_t *next = inflater->next;
    while (reader.at <= reader.size + 8) {
        refill(&reader);
        const size_t room = (size_t)(inflater->end - next);
        const uint32_t entry =
            look_up(&inflater->main, inflater->main_table, MAIN_BITS, reader.bits);
        if ((entry & IS_LITERAL) != 0 && room > 0) {
            drop_bits(&reader, entry % 64);
            *next++ = (uint8_t)(entry >> VALUE_SHIFT);
            continue;
        }
        const size_t length = take_number(&reader, entry);
        if (RARELY((entry & IS_NUMBER) == 0)) {
            inflater->reader = reader;
            inflater->next = next;
            return entry != 0 && (entry & IS_LITERAL) == 0;
        }
        const size_t distance =
            take_number(&reader, look_up(&inflater->distances, inflater->distance_table,
                                         DISTANCE_BITS, reader.bits));
        if (RARELY(length > room || distance - 1 >= (size_t)(next - inflater->start))) {
            return false;
        }
        copy_match(next, room, distance, length);
        next += length;
    }
    return false;
}

static bool read_stored(struct inflater *inflater)
{
    struct reader *reader = &inflater->reader;
    drop_bits(reader, reader->count % 8);
    const uint32_t size = read_bits(reader, 16);
    const uint32_t complement = read_bits(reader, 16);
    const size_t at = bytes_taken(reader);
    if ((size ^ complement) != UINT16_MAX || at + size > reader->size ||
        size > (size_t)(inflater->end - inflater->next)) {
        return false;
    }
    memcpy(inflater->next, reader->in + at, size);
    inflater->next += size;
    *reader = (struct reader){.in = reader->in, .size = reader->size, .at = at + size};
    return true;
}

static bool read_block(struct inflater *inflater)
{
    switch (read_bits(&inflater->reader, 2)) {
    case WEIR_DEFLATE_STORED:
        return read_stored(inflater);
    case WEIR_DEFLATE_FIXED:
        return take_fixed_codes(inflater) && read_symbols(inflater);
    case WEIR_DEFLATE_DYNAMIC:
        return read_dynamic_codes(inflater) && read_symbols(inflater);
    default:
        return false;
    }
}

size_t weir_inflate(const uint8_t *in, size_t in_size, uint8_t *out, size_t size)
{
    uint8_t nothing = 0; /* C allows no arithmetic on NULL */
    struct inflater inflater;
    inflater.reader = (struct reader){.in = in, .size = in_size};
    inflater.start = size > 0 ? out : &nothing;
    inflater.next = inflater.start;
    inflater.end = inflater.start + size;
    inflater.has_fixed_codes = false;
    for (bool is_last = false; !is_last;) {
        is_last = read_bits(&inflater.reader, 1) != 0;
        if (!read_block(&inflater) || bytes_taken(&inflater.reader) > in_size) {
            return 0;
        }
    }
    return inflater.next == inflater.end ? bytes_taken(&inflater.reader) : 0;
}
