#include "deflate_block.h"

#include "base/assert.h"
#include "base/bytes.h"
#include "deflate_alphabet.h"
#include "huffman.h"

#define HOT static inline __attribute__((always_inline))

#define KIND_BITS 3U
#define STORED_MOST 65535U
#define FIRST_DISTANCE WEIR_DEFLATE_MAIN_SYMBOLS

/* Both codes of a block, with the distances after the main symbols. */
struct codes {
    uint8_t widths[WEIR_DEFLATE_SYMBOLS];
    uint16_t words[WEIR_DEFLATE_SYMBOLS];
};

struct census {
    uint32_t counts[WEIR_DEFLATE_SYMBOLS];
    uint32_t extra_bits;
};

/* A length or a distance as it is written. */
struct number {
    uint32_t symbol;
    uint32_t extra_bits;
    uint32_t extra;
};

/* What a dynamic block says of its codes. */
struct header {
    uint32_t main_symbols;
    uint32_t distance_symbols;
    uint32_t own_symbols;
    uint32_t step_count;
    struct {
        uint8_t symbol;
        uint8_t extra;
    } steps[WEIR_DEFLATE_SYMBOLS];
    uint32_t counts[WEIR_DEFLATE_HEADER_SYMBOLS];
    uint8_t widths[WEIR_DEFLATE_HEADER_SYMBOLS];
};

/* At most 56 bits may be added between two flushes. */
HOT void add_bits(struct weir_deflate_output *output, uint32_t bits, uint32_t count)
{
    output->bits |= (uint64_t)bits << output->bit_count;
    output->bit_count += count;
}

static __attribute__((noinline, cold)) void store_bytes(uint8_t *to, uint64_t bits, uint32_t size)
{
    for (uint32_t index = 0; index < size; index++) {
        to[index] = (uint8_t)(bits >> 8 * index);
    }
}

HOT void flush_bits(struct weir_deflate_output *output)
{
    const uint32_t size = output->bit_count / 8;
    weir_assert(size < 8 && size <= (size_t)(output->end - output->next));
    if (__builtin_expect(output->end - output->next >= 8, 1)) {
        weir_store64(output->next, output->bits);
    } else {
        store_bytes(output->next, output->bits, size);
    }
    output->next += size;
    output->bits >>= 8 * size;
    output->bit_count %= 8;
}

static __attribute__((noinline)) void write_bits(struct weir_deflate_output *output, uint32_t bits,
                                                 uint32_t count)
{
    add_bits(output, bits, count);
    flush_bits(output);
}

static void finish_byte(struct weir_deflate_output *output)
{
    write_bits(output, 0, (8 - output->bit_count) % 8);
}

HOT struct number split_number(uint32_t number, uint32_t precision, uint32_t first_symbol)
{
    const uint32_t extra_bits = weir_deflate_number_extra(number, precision);
    return (struct number){first_symbol + weir_deflate_number_symbol(number, precision), extra_bits,
                           number & ((1U << extra_bits) - 1)};
}

HOT struct number split_length(uint32_t length)
{
    if (length == WEIR_DEFLATE_LONGEST) {
        return (struct number){.symbol = WEIR_DEFLATE_LAST_LENGTH};
    }
    return split_number(length - WEIR_DEFLATE_SHORTEST, WEIR_DEFLATE_LENGTH_PRECISION,
                        WEIR_DEFLATE_FIRST_LENGTH);
}

HOT struct number split_distance(uint32_t distance)
{
    return split_number(distance - 1, WEIR_DEFLATE_DISTANCE_PRECISION, FIRST_DISTANCE);
}

static void take_census(const struct weir_deflate_block *block, struct census *census)
{
    *census = (struct census){.counts[WEIR_DEFLATE_END] = 1};
    for (uint32_t index = 0, at = 0;; index++) {
        const uint32_t end = index < block->match_count ? block->matches[index].start : block->size;
        for (; at < end; at++) {
            census->counts[block->bytes[at]]++;
        }
        if (index == block->match_count) {
            return;
        }
        const struct number length = split_length(block->matches[index].length);
        const struct number distance = split_distance(block->matches[index].distance);
        census->counts[length.symbol]++;
        census->counts[distance.symbol]++;
        census->extra_bits += length.extra_bits + distance.extra_bits;
        at += block->matches[index].length;
    }
}

static __attribute__((noinline)) uint32_t weigh_symbols(const uint32_t *counts,
                                                        const uint8_t *widths, uint32_t symbols)
{
    uint32_t bits = 0;
    for (uint32_t symbol = 0; symbol < symbols; symbol++) {
        bits += counts[symbol] * widths[symbol];
    }
    return bits;
}

/* Spells as many as one symbol can of `run` equal widths, and returns how many that is. */
static uint32_t add_step(struct header *header, uint32_t width, uint32_t run, bool is_repeat)
{
    uint32_t symbol = width;
    uint32_t taken = 1;
    if (run >= 3 && (width == 0 || is_repeat)) {
        const uint32_t zeros = run >= 11 ? WEIR_DEFLATE_MANY_ZEROS : WEIR_DEFLATE_FEW_ZEROS;
        symbol = width == 0 ? zeros : WEIR_DEFLATE_REPEAT;
        const uint32_t base = weir_deflate_run_base(symbol);
        taken = (uint32_t)weir_min(run, base + weir_bit(weir_deflate_run_extra(symbol)) - 1);
        header->steps[header->step_count].extra = (uint8_t)(taken - base);
    }
    header->steps[header->step_count++].symbol = (uint8_t)symbol;
    header->counts[symbol]++;
    return taken;
}

/* Spells one code's widths, without the zeros at their end. Returns how many are left. */
static uint32_t spell_widths(struct header *header, const uint8_t *widths, uint32_t symbols)
{
    while (widths[symbols - 1] == 0) {
        symbols--;
    }
    for (uint32_t at = 0, end = 0; at < symbols;) {
        const bool is_repeat = at < end;
        while (end < symbols && widths[end] == widths[at]) {
            end++;
        }
        at += add_step(header, widths[at], end - at, is_repeat);
    }
    return symbols;
}

/* Returns the size of the header in bits. */
static uint32_t plan_header(struct header *header, const uint8_t *widths)
{
    *header = (struct header){.own_symbols = WEIR_DEFLATE_HEADER_SYMBOLS};
    header->main_symbols = spell_widths(header, widths, WEIR_DEFLATE_MAIN_SYMBOLS);
    header->distance_symbols =
        spell_widths(header, widths + FIRST_DISTANCE, WEIR_DEFLATE_DISTANCE_SYMBOLS);
    weir_huffman_choose(header->counts, WEIR_DEFLATE_HEADER_SYMBOLS, WEIR_DEFLATE_HEADER_WIDEST,
                        header->widths);
    while (header->widths[weir_deflate_header_symbol(header->own_symbols - 1)] == 0) {
        header->own_symbols--;
    }
    uint32_t bits = 5 + 5 + 4 + 3 * header->own_symbols;
    for (uint32_t symbol = WEIR_DEFLATE_REPEAT; symbol <= WEIR_DEFLATE_MANY_ZEROS; symbol++) {
        bits += header->counts[symbol] * weir_deflate_run_extra(symbol);
    }
    return bits + weigh_symbols(header->counts, header->widths, WEIR_DEFLATE_HEADER_SYMBOLS);
}

static void write_header(struct weir_deflate_output *output, const struct header *header)
{
    uint16_t words[WEIR_DEFLATE_HEADER_SYMBOLS];
    weir_huffman_assign(header->widths, WEIR_DEFLATE_HEADER_SYMBOLS, words);
    write_bits(output, header->main_symbols - WEIR_DEFLATE_FIRST_LENGTH, 5);
    write_bits(output, header->distance_symbols - 1, 5);
    write_bits(output, header->own_symbols - 4, 4);
    for (uint32_t place = 0; place < header->own_symbols; place++) {
        write_bits(output, header->widths[weir_deflate_header_symbol(place)], 3);
    }
    for (uint32_t step = 0; step < header->step_count; step++) {
        const uint32_t symbol = header->steps[step].symbol;
        write_bits(output, words[symbol], header->widths[symbol]);
        if (symbol >= WEIR_DEFLATE_REPEAT) {
            write_bits(output, header->steps[step].extra, weir_deflate_run_extra(symbol));
        }
    }
}

HOT void add_number(struct weir_deflate_output *output, const struct codes *codes,
                    struct number number)
{
    const uint32_t width = codes->widths[number.symbol];
    add_bits(output, codes->words[number.symbol] | number.extra << width,
             width + number.extra_bits);
}

/* It works on copies, which stay in registers although a stored byte might alias anything. */
static __attribute__((noinline)) void write_symbols(struct weir_deflate_output *shared,
                                                    const struct codes *codes,
                                                    struct weir_deflate_block block)
{
    struct weir_deflate_output output = *shared;
    for (uint32_t index = 0, at = 0;; index++) {
        const uint32_t end = index < block.match_count ? block.matches[index].start : block.size;
        for (; at < end; at++) {
            add_bits(&output, codes->words[block.bytes[at]], codes->widths[block.bytes[at]]);
            flush_bits(&output);
        }
        if (index == block.match_count) {
            break;
        }
        const struct weir_deflate_match match = block.matches[index];
        add_number(&output, codes, split_length(match.length));
        add_number(&output, codes, split_distance(match.distance));
        flush_bits(&output);
        at += match.length;
    }
    *shared = output;
    write_bits(shared, codes->words[WEIR_DEFLATE_END], codes->widths[WEIR_DEFLATE_END]);
}

/* A header of NULL makes it a fixed block. */
static void write_coded(struct weir_deflate_output *output, const struct weir_deflate_block *block,
                        struct codes *codes, const struct header *header)
{
    const uint32_t kind = header != NULL ? WEIR_DEFLATE_DYNAMIC : WEIR_DEFLATE_FIXED;
    write_bits(output, kind << 1 | block->is_last, KIND_BITS);
    if (header != NULL) {
        write_header(output, header);
    }
    weir_huffman_assign(codes->widths, WEIR_DEFLATE_MAIN_SYMBOLS, codes->words);
    weir_huffman_assign(codes->widths + FIRST_DISTANCE, WEIR_DEFLATE_DISTANCE_SYMBOLS,
                        codes->words + FIRST_DISTANCE);
    write_symbols(output, codes, *block);
    if (block->is_last) {
        finish_byte(output);
    }
}

/* The bits after the first three. A full block is a byte too long to be stored in one piece. */
static uint32_t weigh_stored(const struct weir_deflate_output *output, uint32_t size)
{
    const uint32_t padding = (16 - KIND_BITS - output->bit_count) % 8;
    return padding + 8 * (4 + size + (size > STORED_MOST ? 5 : 0));
}

static void write_stored(struct weir_deflate_output *output, const struct weir_deflate_block *block)
{
    for (uint32_t at = 0; at < block->size;) {
        const uint32_t size = (uint32_t)weir_min(block->size - at, STORED_MOST);
        write_bits(output, block->is_last && at + size == block->size, KIND_BITS);
        finish_byte(output);
        write_bits(output, ~size << 16 | size, 32);
        memcpy(output->next, block->bytes + at, size);
        output->next += size;
        at += size;
    }
}

bool weir_deflate_block_write(const struct weir_deflate_block *block,
                              struct weir_deflate_output *output)
{
    struct census census;
    struct codes fixed;
    struct codes dynamic;
    struct header header;
    take_census(block, &census);
    weir_deflate_fixed_widths(fixed.widths);
    weir_huffman_choose(census.counts, WEIR_DEFLATE_MAIN_SYMBOLS, WEIR_HUFFMAN_WIDEST,
                        dynamic.widths);
    weir_huffman_choose(census.counts + FIRST_DISTANCE, WEIR_DEFLATE_DISTANCE_SYMBOLS,
                        WEIR_HUFFMAN_WIDEST, dynamic.widths + FIRST_DISTANCE);

    const uint32_t fixed_bits = weigh_symbols(census.counts, fixed.widths, WEIR_DEFLATE_SYMBOLS);
    const uint32_t dynamic_bits =
        plan_header(&header, dynamic.widths) +
        weigh_symbols(census.counts, dynamic.widths, WEIR_DEFLATE_SYMBOLS);
    const uint64_t coded_bits = weir_min(fixed_bits, dynamic_bits) + census.extra_bits;
    const uint64_t stored_bits = weigh_stored(output, block->size);
    const uint64_t bits = output->bit_count + KIND_BITS + weir_min(coded_bits, stored_bits);
    if ((bits + 7) / 8 > (size_t)(output->end - output->next)) {
        return false;
    }
    if (stored_bits <= coded_bits) {
        write_stored(output, block);
    } else {
        const bool is_fixed = fixed_bits <= dynamic_bits;
        write_coded(output, block, is_fixed ? &fixed : &dynamic, is_fixed ? NULL : &header);
    }
    return true;
}
