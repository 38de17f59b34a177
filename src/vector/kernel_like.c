/*
 * Kernels for LIKE and ILIKE with a constant pattern.
 *
 * The pattern is cut at each "%" into pieces.  The first must match at the start
 * and the last at the end.  Each of the others is taken where it first matches,
 * which leaves the most room for the rest.  ILIKE takes only ASCII.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/fmgroids.h"

#include "vector/characters.h"
#include "vector/kernel.h"

/* Stands for "_" in a piece, since text has no such byte. */
#define ANY_CHARACTER '\0'

/* ILIKE leaves longer text to the server. */
#define MAX_FOLDED 1024

#define CONSTANT_PATTERN "a constant pattern, in UTF-8 or an encoding of single bytes"
#define ASCII_PATTERN "a constant pattern in ASCII, and letter case as in English"

typedef struct Piece
{
	Bytes bytes;
	int characters;
	bool has_wildcard;
} Piece;

typedef struct Pattern
{
	bool is_utf8; /* else each byte is a character */
	int npieces;
	Piece pieces[FLEXIBLE_ARRAY_MEMBER];
} Pattern;

static inline bool
continues_character(const Pattern *pattern, char byte)
{
	return pattern->is_utf8 && (byte & 0xC0) == 0x80;
}

/* NULL if it ends in an escape, which is an error for only some rows. */
static Pattern *
parse_pattern(Bytes source)
{
	char *next = palloc(source.length);
	int most_pieces = 1;
	Pattern *pattern;
	Piece *piece;

	for (uint32 i = 0; i < source.length; i++)
		most_pieces += source.data[i] == '%';
	pattern = palloc0(offsetof(Pattern, pieces) + most_pieces * sizeof(Piece));
	pattern->is_utf8 = GetDatabaseEncoding() == PG_UTF8;
	piece = pattern->pieces;
	piece->bytes.data = next;

	for (uint32 i = 0; i < source.length; i++)
	{
		char byte = source.data[i];

		if (byte == '%')
		{
			(++piece)->bytes.data = next;
			continue;
		}
		if (byte == '_')
		{
			byte = ANY_CHARACTER;
			piece->has_wildcard = true;
		}
		else if (byte == '\\')
		{
			if (++i == source.length)
				return NULL;
			byte = source.data[i];
		}
		*next++ = byte;
		piece->bytes.length++;
		piece->characters += !continues_character(pattern, byte);
	}
	pattern->npieces = piece - pattern->pieces + 1;
	return pattern;
}

static const void *
prepare_like(List *args, Oid collation)
{
	Datum pattern;

	if (!constant_argument(args, 1, &pattern) || kernel_needs_bytewise(args, collation) == NULL ||
		(GetDatabaseEncoding() != PG_UTF8 && pg_database_encoding_max_length() > 1))
		return NULL;
	return parse_pattern(varlena_bytes(pattern));
}

static const void *
prepare_ilike(List *args, Oid collation)
{
	Datum pattern;
	Bytes given;
	char *folded;

	if (!constant_argument(args, 1, &pattern) || kernel_needs_bytewise(args, collation) == NULL ||
		kernel_needs_ascii_case(args, collation) == NULL)
		return NULL;
	given = varlena_bytes(pattern);
	if (!bytes_are_ascii(given))
		return NULL;
	folded = palloc(given.length);
	ascii_change_case(folded, given, 'A');
	return parse_pattern((Bytes){folded, given.length});
}

/* Where a match that starts at "at" ends, or NULL if there is none.  So too in the next two. */
static inline const char *
match_at(const Pattern *pattern, const Piece *piece, const char *at, const char *end)
{
	if (likely(!piece->has_wildcard))
		return end - at >= piece->bytes.length && same_bytes(at, piece->bytes) ? at + piece->bytes.length : NULL;

	for (uint32 i = 0; i < piece->bytes.length; i++)
	{
		char wanted = piece->bytes.data[i];

		if (at == end || (wanted != ANY_CHARACTER && wanted != *at))
			return NULL;
		at++;
		while (wanted == ANY_CHARACTER && at < end && continues_character(pattern, *at))
			at++;
	}
	return at;
}

static inline const char *
match_first(const Pattern *pattern, const Piece *piece, const char *at, const char *end)
{
	if (piece->bytes.length == 0)
		return at;
	for (; end - at >= piece->bytes.length; at++)
	{
		const char *after;

		if (piece->bytes.data[0] != ANY_CHARACTER)
			at = memchr(at, piece->bytes.data[0], end - at);
		if (at == NULL)
			return NULL;
		after = continues_character(pattern, *at) ? NULL : match_at(pattern, piece, at, end);
		if (after != NULL)
			return after;
		CHECK_FOR_INTERRUPTS();
	}
	return NULL;
}

static inline const char *
match_last(const Pattern *pattern, const Piece *piece, const char *at, const char *end)
{
	const char *start = end;

	if (likely(!piece->has_wildcard))
		return end - at >= piece->bytes.length ? match_at(pattern, piece, end - piece->bytes.length, end) : NULL;
	for (int left = piece->characters; left > 0 && start > at;)
	{
		/* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): all bytes from "at" to "end" are set. */
		left -= !continues_character(pattern, *--start);
	}
	return match_at(pattern, piece, start, end);
}

static pg_attribute_always_inline bool
matches(const Pattern *pattern, Bytes text)
{
	const char *end = text.data + text.length;
	const char *at = match_at(pattern, &pattern->pieces[0], text.data, end);
	int last = pattern->npieces - 1;

	for (int i = 1; i < last && at != NULL; i++)
		at = match_first(pattern, &pattern->pieces[i], at, end);
	if (last > 0 && at != NULL)
		at = match_last(pattern, &pattern->pieces[last], at, end);
	return at == end;
}

/* The variant is the result for a match. */
ROW_KERNEL(like)
{
	call->out[row] = matches(call->prepared, varlena_bytes(call->left[row])) == call->variant;
	return true;
}

ROW_KERNEL(like_any_case)
{
	Bytes text = varlena_bytes(call->left[row]);
	char folded[MAX_FOLDED];

	if (text.length > MAX_FOLDED || !bytes_are_ascii(text))
		return false;
	ascii_change_case(folded, text, 'A');
	call->out[row] = matches(call->prepared, (Bytes){folded, text.length}) == call->variant;
	return true;
}

const Kernel like_kernels[] = {
	{F_TEXTLIKE, like, KERNEL_SPARSE, true, prepare_like, CONSTANT_PATTERN},
	{F_TEXTNLIKE, like, KERNEL_SPARSE, false, prepare_like, CONSTANT_PATTERN},
	{F_BPCHARLIKE, like, KERNEL_SPARSE, true, prepare_like, CONSTANT_PATTERN},
	{F_BPCHARNLIKE, like, KERNEL_SPARSE, false, prepare_like, CONSTANT_PATTERN},
	{F_TEXTICLIKE, like_any_case, KERNEL_SPARSE, true, prepare_ilike, ASCII_PATTERN},
	{F_TEXTICNLIKE, like_any_case, KERNEL_SPARSE, false, prepare_ilike, ASCII_PATTERN},
	{0}};
