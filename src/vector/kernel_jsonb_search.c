/*
 * Kernels that ask what a jsonb document holds: containment, and the existence
 * of a key.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "vector/jsonb_view.h"
#include "vector/kernel.h"

/* Deeper documents are left to the server. */
#define MAX_DEPTH 32

/* Sets "doubt" where the answer cannot be trusted. */
static bool contains(JsonItem whole, JsonItem part, int depth, bool *doubt);

static bool
equal_numbers(JsonItem a, JsonItem b, bool *doubt)
{
	Decimal left;
	Decimal right;
	int order = 0;

	*doubt |= !json_decimal(a, &left) || !json_decimal(b, &right) || !decimal_compare(left, right, &order);
	return order == 0;
}

static bool
has_element(JsonItem array, JsonItem part, int depth, bool *doubt)
{
	uint32 count = json_count(array);
	const char *data = array.bytes.data + sizeof(uint32) + count * sizeof(JEntry);
	uint32 start = 0;

	CHECK_FOR_INTERRUPTS();
	for (uint32 i = 0; i < count; i++)
	{
		JEntry entry = json_entry(array, i);

		if (contains(json_item(data, entry, start), part, depth, doubt))
			return true;
		start = json_end(entry, start);
	}
	return false;
}

static bool
contains(JsonItem whole, JsonItem part, int depth, bool *doubt)
{
	bool is_object = json_is(part, JB_FOBJECT);

	if (whole.type != part.type)
		return false;
	if (part.type == JENTRY_ISNUMERIC)
		return equal_numbers(whole, part, doubt);
	if (part.type != JENTRY_ISCONTAINER)
		return bytes_equal(whole.bytes, part.bytes);

	/* An array contains a lone scalar, but no scalar contains an array. */
	if (json_is(whole, JB_FOBJECT) != is_object || (json_is(whole, JB_FSCALAR) && !json_is(part, JB_FSCALAR)))
		return false;
	*doubt |= depth > MAX_DEPTH;
	for (uint32 i = 0; i < json_count(part) && !*doubt; i++)
	{
		JsonItem child = json_child(part, i);
		JsonItem value;

		if (is_object ? !json_field(whole, child.bytes, &value) || !contains(value, json_child(part, json_count(part) + i), depth + 1, doubt) :
						!has_element(whole, child, depth + 1, doubt))
			return false;
	}
	return true;
}

ROW_KERNEL(contains_document)
{
	bool doubt = false;

	call->out[row] = contains(json_root(call->left[row]), json_root(call->right[row]), 0, &doubt);
	return !doubt;
}

ROW_KERNEL(has_key)
{
	JsonItem root = json_root(call->left[row]);
	JsonItem key = {varlena_bytes(call->right[row]), JENTRY_ISSTRING};
	JsonItem value;
	bool doubt = false;

	call->out[row] = json_is(root, JB_FOBJECT) ? json_field(root, key.bytes, &value) : has_element(root, key, 0, &doubt);
	return !doubt;
}

const Kernel jsonb_search_kernels[] = {
	{F_JSONB_CONTAINS, contains_document, KERNEL_SPARSE},
	{F_JSONB_CONTAINED, contains_document, KERNEL_SPARSE | KERNEL_SWAPPED},
	{F_JSONB_EXISTS, has_key, KERNEL_SPARSE},
	{0}};
