/*
 * Numbers as distances from the least of them, in as few whole bytes as hold
 * the greatest.  Two things can shorten the distances: a common stride, as times
 * in whole seconds have, and taking each number as a step from the one before,
 * for ids and times that arrive in order.  All arithmetic is modulo 2^64.
 */
#include "postgres.h"

#include "vector/bounds.h"
#include "vector/chunk_format.h"
#include "vector/chunk_numbers.h"
#include "vector/simd.h"

#define WIDTH_MASK 15

/* With fewer rows, a byte saved in each is not worth a writer's time. */
#define MIN_ROWS_TO_SHORTEN 64

typedef struct Scale
{
	int64 base;
	uint64 stride;
	int width;
} Scale;

static int
width_of(uint64 span)
{
	if (span <= PG_UINT8_MAX)
		return span == 0 ? CHUNK_NUMBERS_0 : CHUNK_NUMBERS_1;
	if (span <= PG_UINT16_MAX)
		return CHUNK_NUMBERS_2;
	return span <= PG_UINT32_MAX ? CHUNK_NUMBERS_4 : CHUNK_NUMBERS_8;
}

static Scale
choose_scale(const Vector *numbers, int count)
{
	Bounds bounds = vector_bounds(numbers, count);
	uint64 span = bounds_span(bounds);
	Scale scale = {bounds.least, 1, width_of(span)};

	if (count >= MIN_ROWS_TO_SHORTEN && scale.width > CHUNK_NUMBERS_1)
	{
		uint64 stride = vector_stride(numbers, count, bounds.least, span);

		if (width_of(span / stride) < scale.width)
			return (Scale){bounds.least, stride, width_of(span / stride)};
	}
	return scale;
}

static char *
put_word(char *out, uint64 word)
{
	memcpy(out, &word, sizeof(word));
	return out + sizeof(word);
}

#define PUT_DISTANCES(type)                                            \
	for (int i = 0; i < count; i++)                                    \
	{                                                                  \
		type distance = (type) stride_count(stride, values[i] - base); \
                                                                       \
		memcpy(out + i * sizeof(type), &distance, sizeof(type));       \
	}

static pg_attribute_always_inline void
put_distances(const Datum *restrict values, int count, uint64 base, Stride stride, int width, char *restrict out)
{
	switch (width)
	{
		case CHUNK_NUMBERS_1:
			PUT_DISTANCES(uint8);
			break;
		case CHUNK_NUMBERS_2:
			PUT_DISTANCES(uint16);
			break;
		case CHUNK_NUMBERS_4:
			PUT_DISTANCES(uint32);
			break;
		case CHUNK_NUMBERS_8:
			PUT_DISTANCES(uint64);
			break;
		default:
			break;
	}
}

SIMD_FUNCTION(void, narrow, (const Datum *restrict values, int count, Scale scale, char *restrict out),
			  (values, count, scale, out))
{
	if (scale.stride == 1)
		put_distances(values, count, scale.base, (Stride){1, 0}, scale.width, out);
	else
		put_distances(values, count, scale.base, stride_prepare(scale.stride), scale.width, out);
}

static char *
put_scaled(const Datum *values, int count, Scale scale, char *out, uint8 *encoding)
{
	*encoding = scale.width;
	if (scale.stride != 1)
	{
		*encoding |= CHUNK_STRIDE;
		out = put_word(out, scale.stride);
	}
	out = put_word(out, scale.base);
	narrow(values, count, scale, out);
	return out + (Size) count * scale.width;
}

/* Returns NULL unless the steps take fewer bytes than "width". */
static pg_noinline char *
put_deltas(const Datum *values, int count, int width, char *out, uint8 *encoding)
{
	Datum steps[VECTOR_ROWS];
	Scale scale;

	steps[0] = values[1] - values[0];
	for (int i = 1; i < count; i++)
		steps[i] = values[i] - values[i - 1];
	scale = choose_scale(&(Vector){steps}, count);
	if (scale.width >= width)
		return NULL;
	out = put_scaled(steps, count, scale, put_word(out, values[0] - steps[0]), encoding);
	*encoding |= CHUNK_DELTAS;
	return out;
}

char *
chunk_numbers_encode(const Vector *numbers, int count, char *out, uint8 *encoding)
{
	Scale scale = choose_scale(numbers, count);
	char *end = NULL;

	if (count >= MIN_ROWS_TO_SHORTEN && scale.width > CHUNK_NUMBERS_1 && numbers->nulls == NULL)
		end = put_deltas(numbers->values, count, scale.width, out, encoding);
	return end != NULL ? end : put_scaled(numbers->values, count, scale, out, encoding);
}

Size
chunk_numbers_size(int encoding, int count)
{
	int width = encoding & ~(CHUNK_DELTAS | CHUNK_STRIDE);
	int words = 1 + ((encoding & CHUNK_DELTAS) != 0) + ((encoding & CHUNK_STRIDE) != 0);

	if (width > CHUNK_NUMBERS_8 || (width & (width - 1)) != 0)
		return 0;
	return words * sizeof(uint64) + (Size) count * width;
}

static uint64
take_word(const char **data)
{
	uint64 word;

	memcpy(&word, *data, sizeof(word));
	*data += sizeof(word);
	return word;
}

#define GET_DISTANCES(type)                                            \
	for (int i = 0; i < count; i++)                                    \
	{                                                                  \
		type distance;                                                 \
                                                                       \
		memcpy(&distance, distances + i * sizeof(type), sizeof(type)); \
		values[i] = base + distance * stride;                          \
	}

static pg_attribute_always_inline void
get_distances(const char *restrict distances, int count, uint64 base, uint64 stride, int width, Datum *restrict values)
{
	switch (width)
	{
		case CHUNK_NUMBERS_1:
			GET_DISTANCES(uint8);
			break;
		case CHUNK_NUMBERS_2:
			GET_DISTANCES(uint16);
			break;
		case CHUNK_NUMBERS_4:
			GET_DISTANCES(uint32);
			break;
		case CHUNK_NUMBERS_8:
			GET_DISTANCES(uint64);
			break;
		default:
			for (int i = 0; i < count; i++)
				values[i] = base;
			break;
	}
}

SIMD_FUNCTION(void, widen, (const char *restrict distances, int count, Scale scale, Datum *restrict values),
			  (distances, count, scale, values))
{
	if (scale.stride == 1)
		get_distances(distances, count, scale.base, 1, scale.width, values);
	else if (scale.stride <= PG_UINT32_MAX)
		get_distances(distances, count, scale.base, (uint32) scale.stride, scale.width, values);
	else
		get_distances(distances, count, scale.base, scale.stride, scale.width, values);
}

void
chunk_numbers_decode(const char *data, int encoding, int first, int count, Datum *values)
{
	uint64 value = encoding & CHUNK_DELTAS ? take_word(&data) : 0;
	Scale scale = {.stride = encoding & CHUNK_STRIDE ? take_word(&data) : 1, .width = encoding & WIDTH_MASK};

	scale.base = (int64) take_word(&data);
	if (!(encoding & CHUNK_DELTAS))
	{
		widen(data + (Size) first * scale.width, count, scale, values);
		return;
	}
	widen(data, first + count, scale, values);
	for (int i = 0; i < first; i++)
		value += values[i];
	for (int i = 0; i < count; i++)
	{
		value += values[first + i];
		values[i] = value;
	}
}
