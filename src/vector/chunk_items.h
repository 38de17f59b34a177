/*
 * The encodings of a chunk's columns whose values are not passed by value.
 *
 * The items lie in a heap.  A row's cell holds its item's place there and its
 * length, or 0 for NULL.
 */
#ifndef STREAMING_VECTOR_CHUNK_ITEMS_H
#define STREAMING_VECTOR_CHUNK_ITEMS_H

/* Bytes past the last item, so that any item can be read as a whole word. */
#define HEAP_SLACK sizeof(uint64)

static inline uint64
make_cell(Size offset, Size length)
{
	return ((uint64) offset << 32) | length;
}

static inline Size
cell_length(uint64 cell)
{
	return (uint32) cell;
}

static inline const char *
cell_item(const char *heap, uint64 cell)
{
	return heap + (cell >> 32);
}

/* Most items are a few bytes long, for which a call of memcpy() costs more than the copy. */
static inline void
copy_item(char *to, const char *from, Size length)
{
	if (length > 16 || length < 4)
		memcpy(to, from, length);
	else
	{
		/* Four pieces that overlap as needed: a branch on the length would often be mispredicted. */
		Size inner = length / 8 * 4;

		memcpy(to, from, 4);
		memcpy(to + inner, from + inner, 4);
		memcpy(to + length - 4 - inner, from + length - 4 - inner, 4);
		memcpy(to + length - 4, from + length - 4, 4);
	}
}

/* Chooses an encoding, and returns the end of what it wrote. */
extern char *chunk_items_encode(const char *heap, const uint64 *cells, int count, bool are_all_varlenas, char *out, uint8 *encoding);

#endif
