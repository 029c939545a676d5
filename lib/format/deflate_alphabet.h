/*
 * The symbols of DEFLATE, which its writer and its reader share (RFC 1951, 3.2.5 to 3.2.7).
 *
 * A block has two prefix codes. The main one has the literals, the end of the block and the lengths
 * of matches, and the other has their distances. A code is given by the width of each symbol in
 * bits, and a dynamic block's header spells those widths in a third code.
 */
#ifndef WEIR_FORMAT_DEFLATE_ALPHABET_H
#define WEIR_FORMAT_DEFLATE_ALPHABET_H

#include <stdint.h>
#include <string.h>

#define WEIR_DEFLATE_WINDOW 32768U
#define WEIR_DEFLATE_SHORTEST 3U
#define WEIR_DEFLATE_LONGEST 258U

enum weir_deflate_kind {
    WEIR_DEFLATE_STORED,
    WEIR_DEFLATE_FIXED,
    WEIR_DEFLATE_DYNAMIC,
};

/* The last two symbols of each code have a place in the fixed one, but no meaning. */
#define WEIR_DEFLATE_MAIN_SYMBOLS 288U
#define WEIR_DEFLATE_DISTANCE_SYMBOLS 32U
#define WEIR_DEFLATE_SYMBOLS (WEIR_DEFLATE_MAIN_SYMBOLS + WEIR_DEFLATE_DISTANCE_SYMBOLS)
#define WEIR_DEFLATE_DISTANCES_USED 30U

#define WEIR_DEFLATE_END 256U
#define WEIR_DEFLATE_FIRST_LENGTH 257U
#define WEIR_DEFLATE_LAST_LENGTH 285U /* stands for the longest match alone */

/* In a header, the symbols below these are widths. */
#define WEIR_DEFLATE_REPEAT 16U
#define WEIR_DEFLATE_FEW_ZEROS 17U
#define WEIR_DEFLATE_MANY_ZEROS 18U
#define WEIR_DEFLATE_HEADER_SYMBOLS 19U
#define WEIR_DEFLATE_HEADER_WIDEST 7U

/*
 * Lengths and distances, less their least, are written like floating-point numbers. The symbol has
 * the exponent and this many bits after the leading one, and the rest follow it as extra bits.
 */
#define WEIR_DEFLATE_LENGTH_PRECISION 2U
#define WEIR_DEFLATE_DISTANCE_PRECISION 1U

static inline uint32_t weir_deflate_number_extra(uint32_t number, uint32_t precision)
{
    return (31U ^ (uint32_t)__builtin_clz(number | 1U << precision)) - precision;
}

static inline uint32_t weir_deflate_number_symbol(uint32_t number, uint32_t precision)
{
    const uint32_t extra = weir_deflate_number_extra(number, precision);
    return (extra << precision) + (number >> extra);
}

static inline uint32_t weir_deflate_symbol_extra(uint32_t symbol, uint32_t precision)
{
    const uint32_t exponent = symbol >> precision;
    return exponent - (exponent != 0);
}

static inline uint32_t weir_deflate_symbol_base(uint32_t symbol, uint32_t precision)
{
    const uint32_t extra = weir_deflate_symbol_extra(symbol, precision);
    return (symbol - (extra << precision)) << extra;
}

/* The extra bits of a header's symbol that stands for a run, and the shortest such run. */
static inline uint32_t weir_deflate_run_extra(uint32_t symbol)
{
    return symbol == WEIR_DEFLATE_MANY_ZEROS ? 7 : symbol - WEIR_DEFLATE_REPEAT + 2;
}

static inline uint32_t weir_deflate_run_base(uint32_t symbol)
{
    return symbol == WEIR_DEFLATE_MANY_ZEROS ? 11 : 3;
}

/* The order in which a header gives the widths of its own code. */
static inline uint32_t weir_deflate_header_symbol(uint32_t place)
{
    static const uint8_t order[WEIR_DEFLATE_HEADER_SYMBOLS] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                                               11, 4,  12, 3, 13, 2, 14, 1, 15};
    return order[place];
}

/* Those of the main code, and then those of the distances. */
static inline void weir_deflate_fixed_widths(uint8_t widths[WEIR_DEFLATE_SYMBOLS])
{
    memset(widths, 8, WEIR_DEFLATE_MAIN_SYMBOLS);
    memset(widths + 144, 9, 256 - 144);
    memset(widths + 256, 7, 280 - 256);
    memset(widths + WEIR_DEFLATE_MAIN_SYMBOLS, 5, WEIR_DEFLATE_DISTANCE_SYMBOLS);
}

#endif
