/*
 * The pieces that stored aggregate states are made of.  Numbers take seven bits
 * a byte, low bits first, with the sign in the lowest bit.  Readers never pass
 * the end of their input.
 */
#ifndef STREAMING_AGGREGATE_ENCODING_H
#define STREAMING_AGGREGATE_ENCODING_H

#include "lib/stringinfo.h"

#include "runtime/compat.h"

#ifndef HAVE_INT128
#error "streaming needs a compiler with 128-bit integers"
#endif

#define VARINT_MAX_BYTES 19

/* Opens each state that is not native, since another server may choose another form. */
typedef enum StateTag
{
	STATE_TAG_EMPTY = 0,
	STATE_TAG_NULL = 1,
	STATE_TAG_VALUE = 2,
	STATE_TAG_SERIAL = 3,
	STATE_TAG_INPUTS = 4
} StateTag;

pg_noreturn extern void report_damaged_state(void);
pg_noreturn extern void report_unexpected_tag(Oid function, uint64 tag);
pg_noreturn extern void report_other_major(Oid function, uint64 major);
pg_noreturn extern void report_oversized_state(Oid function);

extern uint128 get_long_unsigned(StringInfo in);

static inline void
put_unsigned(StringInfo out, uint128 value)
{
	char *next;
	uint64 low;

	if (unlikely(out->maxlen - out->len <= VARINT_MAX_BYTES))
		enlargeStringInfo(out, VARINT_MAX_BYTES);
	next = out->data + out->len;
	for (; unlikely(value > PG_UINT64_MAX); value >>= 7)
		*next++ = (char) (value | 0x80);
	for (low = (uint64) value; low >= 0x80; low >>= 7)
		*next++ = (char) (low | 0x80);
	*next++ = (char) low;
	out->len = next - out->data;
}

static inline uint128
get_unsigned(StringInfo in)
{
	int available = Min(in->len - in->cursor, 9);
	const uint8 *bytes = (const uint8 *) in->data + in->cursor;
	uint64 value = 0;

	for (int i = 0; i < available; i++)
	{
		value |= (uint64) (bytes[i] & 0x7F) << (7 * i);
		if (bytes[i] < 0x80)
		{
			in->cursor += i + 1;
			return value;
		}
	}
	return get_long_unsigned(in);
}

static inline uint128
fold_sign(int128 value)
{
	return ((uint128) value << 1) ^ (uint128) (value >> 127);
}

static inline int128
unfold_sign(uint128 value)
{
	return (int128) (value >> 1) ^ -(int128) (value & 1);
}

static inline int64
get_count(StringInfo in)
{
	uint128 count = get_unsigned(in);

	if (unlikely(count > PG_INT64_MAX))
		report_damaged_state();
	return (int64) count;
}

/* A signed number, or none. */
static inline void
put_optional(StringInfo out, bool present, int128 value)
{
	put_unsigned(out, present ? fold_sign(value) + 1 : 0);
}

static inline int128
get_optional(StringInfo in, bool *present)
{
	uint128 code = get_unsigned(in);

	*present = code != 0;
	return code != 0 ? unfold_sign(code - 1) : 0;
}

/* The result has no alignment. */
static inline const char *
get_bytes(StringInfo in, int64 length)
{
	const char *bytes = in->data + in->cursor;

	if (unlikely(length > in->len - in->cursor))
		report_damaged_state();
	in->cursor += length;
	return bytes;
}

static inline StringInfoData
reader_of(const char *data, uint32 length)
{
	return (StringInfoData){.data = unconstify(char *, data), .len = length};
}

/* A varlena that is not compressed or external.  It is read into the current context. */
extern void put_varlena(StringInfo out, const struct varlena *value);
extern struct varlena *get_varlena(StringInfo in);

#endif
