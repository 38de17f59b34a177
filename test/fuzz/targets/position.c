/*
 * Source positions, with their checksum mended.  One that parses must be a
 * sound set of ids, and come back the same from its text.
 */
#include "postgres.h"

#include "../fuzz.h"
#include "source/position.h"

static void
add_position(Position position)
{
	char *text = position_format(&position);

	add_seed(0, text, strlen(text) - POSITION_CHECKSUM_LENGTH);
}

static void
prepare(int variant)
{
	add_position((Position){0});
	add_position((Position){500, id_set_union(id_set_range(0, 58), id_set_range(59, 60)), 60, 12});
	add_position((Position){.chunks = id_set_range(ID_END - 5, ID_END)});
}

static void
decode(int variant, char *input, Size size)
{
	char *text = memcpy(palloc(size + POSITION_CHECKSUM_LENGTH + 1), input, size);
	Position position;
	Position again;
	IdSet others;

	position_checksum(text, size, text + size);
	position = position_parse(text);
	for (int i = 0; i < position.chunks.count; i++)
	{
		const IdRange *range = &position.chunks.ranges[i];

		REQUIRE(range->first < range->end && range->first > (i > 0 ? range[-1].end : -1));
	}

	again = position_parse(position_format(&position));
	REQUIRE(position_includes(&again, &position) && position_includes(&position, &again));
	REQUIRE(again.split_chunk == position.split_chunk && again.split_rows == position.split_rows);

	others = id_set_subtract(id_set_range(0, ID_END), id_set_copy(position.chunks));
	REQUIRE(id_set_intersect(others, position.chunks).count == 0);
	REQUIRE(id_set_complement(id_set_union(others, position.chunks)).count == 0);
}

FUZZ_TARGET(position) = {1, prepare, decode};
