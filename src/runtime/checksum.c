/*
 * The processor's CRC instruction takes three cycles, but can start in each.  So
 * three stretches of the input are summed side by side, and then joined: moving a
 * sum past n bytes is a multiplication by x^8n, modulo the polynomial.
 */
#include "postgres.h"

#include "runtime/checksum.h"
#include "runtime/settings.h"

#if defined(__x86_64__) && defined(__GNUC__)

#include <immintrin.h>

#define CRC_FUNCTION __attribute__((target("sse4.2,pclmul")))

#define STRETCH ((Size) 256)
#define PREFETCH_BYTES (6 * STRETCH)

/* What moves a sum past so many bytes, in move_sum(), which itself multiplies by x^33. */
static CRC_FUNCTION uint32
factor_for(Size bytes)
{
	uint32 power = 0x80000000 >> 7;

	for (Size i = 5; i < bytes; i++)
		power = _mm_crc32_u8(power, 0);
	return power;
}

static inline CRC_FUNCTION uint64
move_sum(uint64 sum, uint32 factor)
{
	return _mm_crc32_u64(0, _mm_cvtsi128_si64(_mm_clmulepi64_si128(_mm_cvtsi64_si128((int64) sum), _mm_cvtsi64_si128(factor), 0)));
}

static inline CRC_FUNCTION uint64
add_word(uint64 sum, const char *data)
{
	uint64 word;

	memcpy(&word, data, sizeof(word));
	return _mm_crc32_u64(sum, word);
}

static CRC_FUNCTION pg_crc32c
add_triples(pg_crc32c checksum, const char *data, const char *end)
{
	static uint32 past_one;
	static uint32 past_two;

	if (past_one == 0)
	{
		past_one = factor_for(STRETCH);
		past_two = factor_for(2 * STRETCH);
	}
	for (; data < end; data += 3 * STRETCH)
	{
		uint64 first = checksum;
		uint64 second = 0;
		uint64 third = 0;

		/* This is mostly the first look at the bytes, and the processor does not foresee three streams so short. */
		for (Size at = 0; at < 3 * STRETCH && end - data > (ptrdiff_t) (PREFETCH_BYTES + at); at += 64)
			__builtin_prefetch(data + PREFETCH_BYTES + at);
#pragma GCC unroll 8
		for (Size at = 0; at < STRETCH; at += sizeof(uint64))
		{
			first = add_word(first, data + at);
			second = add_word(second, data + STRETCH + at);
			third = add_word(third, data + 2 * STRETCH + at);
		}
		checksum = move_sum(first, past_two) ^ move_sum(second, past_one) ^ third;
	}
	return checksum;
}

pg_crc32c
checksum_add(pg_crc32c checksum, const void *data, Size size)
{
	Size done = 0;

	if (size >= 3 * STRETCH && setting_simd && __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("pclmul"))
	{
		done = size - size % (3 * STRETCH);
		checksum = add_triples(checksum, data, (const char *) data + done);
	}
	COMP_CRC32C(checksum, (const char *) data + done, size - done);
	return checksum;
}

#else

pg_crc32c
checksum_add(pg_crc32c checksum, const void *data, Size size)
{
	COMP_CRC32C(checksum, data, size);
	return checksum;
}

#endif
