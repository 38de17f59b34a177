/*
 * Parsing and merging a query's options.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/guc.h"

#include "runtime/attempt.h"
#include "runtime/user_input.h"
#include "worker/options.h"

#define DEFAULT_RETAIN_BATCHES 100
#define MAX_TTL_YEARS 1000
#define MAX_SIZE_BYTES (INT64CONST(1000) << 50)

typedef struct Option
{
	const char *name;
	void (*read)(QueryOptions *options, const char *name, const char *value);
} Option;

static void
reject_value(const char *name, const char *value, const char *hint)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\": \"%s\"", name, value),
			errhint("%s", hint));
}

static int64
read_count(const char *name, const char *value, int most)
{
	char *text = trim_spaces(value);
	char *end;
	int64 count;

	errno = 0;
	count = strtoi64(text, &end, 10);
	if (errno != 0 || *end != '\0' || count < 1 || count > most)
		reject_value(name, value, psprintf("Give a whole number from 1 to %d.", most));
	return count;
}

/* The bytes in a unit such as "k", "kB" or "KiB", or 0 if it is none. */
static double
unit_bytes(const char *unit)
{
	static const char *const plain[] = {"", "B", "byte", "bytes"};
	double bytes = 1;

	for (size_t i = 0; i < lengthof(plain); i++)
	{
		if (keyword_matches(unit, plain[i]))
			return bytes;
	}
	for (const char *prefix = "kMGTP"; *prefix != '\0'; prefix++)
	{
		bytes *= 1024;
		if (keyword_matches(unit, psprintf("%c", *prefix)) || keyword_matches(unit, psprintf("%cB", *prefix)) ||
			keyword_matches(unit, psprintf("%ciB", *prefix)))
			return bytes;
	}
	return 0;
}

static int64
read_size(const char *name, const char *value)
{
	char *text = trim_spaces(value);
	char *unit;
	double bytes = strtod(text, &unit);

	/* strtod() also reads "inf" and hexadecimal numbers, in which "B" is a digit. */
	bytes *= strspn(text, "0123456789.eE+") >= (size_t) (unit - text) ? unit_bytes(unit) : 0;
	if (!(bytes >= 1 && bytes <= (double) MAX_SIZE_BYTES))
		reject_value(name, value, "Give a size from 1 byte to 1000PB, such as \"512MB\" or \"2GB\", or null for no limit.");
	return (int64) bytes;
}

static void
read_state_provider(QueryOptions *options, const char *name, const char *value)
{
	options->provider = state_provider_find(trim_spaces(value));
	if (options->provider == NULL)
		reject_value(name, value, "Give a name that the view streaming.state_providers lists, without a path.");
}

static void
read_state_ttl(QueryOptions *options, const char *name, const char *value)
{
	Interval *interval = attempt_input(interval_in, trim_spaces(value));

	options->state_ttl = interval != NULL ? interval_microseconds(interval) : 0;
	if (options->state_ttl <= 0 || options->state_ttl > MAX_TTL_YEARS * USECS_PER_DAY * MONTHS_PER_YEAR * 31)
		reject_value(name, value, "Give a positive interval of up to 1000 years, such as \"1 hour\", or null to keep state.");
}

static void
read_max_state_bytes(QueryOptions *options, const char *name, const char *value)
{
	options->max_state_bytes = read_size(name, value);
}

static void
read_partitions(QueryOptions *options, const char *name, const char *value)
{
	options->partitions = (int) read_count(name, value, MAX_PARTITIONS);
}

static void
read_dedup_within_watermark(QueryOptions *options, const char *name, const char *value)
{
	if (!parse_bool(trim_spaces(value), &options->dedup_within_watermark))
		reject_value(name, value, "Use true or false.");
}

static void
read_watermark_policy(QueryOptions *options, const char *name, const char *value)
{
	options->greatest_watermark = keyword_matches(value, "max");
	if (!options->greatest_watermark && !keyword_matches(value, "min"))
		reject_value(name, value, "Use \"min\" or \"max\".");
}

static void
read_retain_batches(QueryOptions *options, const char *name, const char *value)
{
	options->retain_batches = read_count(name, value, PG_INT32_MAX);
}

static void
read_max_backlog_bytes(QueryOptions *options, const char *name, const char *value)
{
	options->max_backlog_bytes = read_size(name, value);
}

static void
read_on_error(QueryOptions *options, const char *name, const char *value)
{
	options->skip_errors = keyword_matches(value, "skip");
	if (!options->skip_errors && !keyword_matches(value, "fail"))
		reject_value(name, value, "Use \"fail\", which is the default, or \"skip\".");
}

static void
read_foreach_batch(QueryOptions *options, const char *name, const char *value)
{
	options->foreach_batch = pstrdup(value);
}

static void
read_rejects(QueryOptions *options, const char *name, const char *value)
{
	options->rejects = trim_spaces(value);
	if (strcmp(value, "true") == 0 || strcmp(value, "false") == 0 || value[0] == '{' || value[0] == '[')
		reject_value(name, value, "Give the name of a table, or null for none.");
}

static void
read_shards(QueryOptions *options, const char *name, const char *value)
{
	options->shards = keyword_matches(value, "movable") ? SHARDS_MOVABLE : SHARDS_FIXED;
	if (options->shards == SHARDS_FIXED && !keyword_matches(value, "fixed"))
		reject_value(name, value, "Use \"fixed\" or \"movable\", or null for a query that reads whole tables.");
}

static void
read_watermark_column(QueryOptions *options, const char *name, const char *value)
{
	options->watermark_column = pstrdup(value);
}

/* Only SQL reads it. */
static void
read_cluster(QueryOptions *options, const char *name, const char *value)
{
	if (value[0] != '{')
		reject_value(name, value, "Leave it to streaming.citus_create_query().");
}

static const Option known_options[] = {
	{"state_provider", read_state_provider},
	{"partitions", read_partitions},
	{"dedup_within_watermark", read_dedup_within_watermark},
	{"watermark_policy", read_watermark_policy},
	{"retain_batches", read_retain_batches},
	{"state_ttl", read_state_ttl},
	{"max_state_bytes", read_max_state_bytes},
	{"max_backlog_bytes", read_max_backlog_bytes},
	{"on_error", read_on_error},
	{"rejects", read_rejects},
	{"shards", read_shards},
	{"cluster", read_cluster},
	{"foreach_batch", read_foreach_batch},
	{"watermark_column", read_watermark_column}};

static const char *const source_arguments[] = {"event_time", "delay", "start_from", "changes", "max_rows_per_batch", "idle_timeout", "max_future"};

static void
refuse_source_argument(const char *name)
{
	for (size_t i = 0; i < lengthof(source_arguments); i++)
		if (keyword_matches(name, source_arguments[i]))
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("\"%s\" is set for each source, and is not an option of a query", name),
					errhint("Write sources => ARRAY[streaming.source(..., %s => ...)].", source_arguments[i]));
}

static const Option *
find_option(const char *name)
{
	StringInfoData known;
	char *setting;

	initStringInfo(&known);
	for (size_t i = 0; i < lengthof(known_options); i++)
	{
		if (keyword_matches(name, known_options[i].name))
			return &known_options[i];
		appendStringInfo(&known, "%s%s", i > 0 ? ", " : "", known_options[i].name);
	}
	refuse_source_argument(name);
	setting = psprintf("%s%s", strchr(name, '.') != NULL ? "" : "streaming.", trim_spaces(name));
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unrecognized option \"%s\"", name),
			GetConfigOption(setting, true, false) != NULL ? errdetail("%s is a setting of the server, not an option of a query.", setting) : 0,
			errhint("The options are %s.", known.data));
}

static char *
value_as_text(JsonbValue *value)
{
	if (value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	return JsonbToCString(NULL, &JsonbValueToJsonb(value)->root, 0);
}

QueryOptions
options_parse(Jsonb *given)
{
	QueryOptions options = {.provider = state_provider_find("memory"), .partitions = 1, .retain_batches = DEFAULT_RETAIN_BATCHES};
	JsonbIterator *iterator = JsonbIteratorInit(&given->root);
	const Option *option = NULL;
	JsonbIteratorToken token;
	JsonbValue item;

	if (!JB_ROOT_IS_OBJECT(given))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options must be a JSON object"),
				errhint("Write them like '{\"retain_batches\": 10}'."));

	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			option = find_option(value_as_text(&item));
		if (token != WJB_VALUE || item.type == jbvNull || option == NULL)
			continue;
		option->read(&options, option->name, value_as_text(&item));
	}
	return options;
}

/* Sets each option of the object, under its proper name, in an array that is ordered like known_options. */
static void
collect_values(Jsonb *object, JsonbValue *values)
{
	JsonbIterator *iterator = JsonbIteratorInit(&object->root);
	JsonbValue *place = values;
	bool is_given[lengthof(known_options)] = {false};
	JsonbIteratorToken token;
	JsonbValue item;

	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
		{
			ptrdiff_t i = find_option(value_as_text(&item)) - known_options;

			/* jsonb has lost the order, so the last of two spellings cannot win. */
			if (is_given[i])
				ereport(ERROR,
						errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("option \"%s\" is given twice", known_options[i].name),
						errhint("Option names are read in any letter case. Keep one."));
			is_given[i] = true;
			place = &values[i];
		}
		else if (token == WJB_VALUE)
			*place = item;
	}
}

/* Stored options that name no provider mean "memory", whatever the default has become. */
static bool
default_needs_pin(void)
{
	return state_provider_default() != state_provider_find("memory");
}

static JsonbValue
json_string(const char *text)
{
	return (JsonbValue){.type = jbvString, .val.string = {(int) strlen(text), pstrdup(text)}};
}

/* The value that an object gives to an option; NULL if it does not mention that. */
static JsonbValue *
option_value(Jsonb *object, const char *name)
{
	JsonbIterator *iterator = JsonbIteratorInit(&object->root);
	JsonbValue *found = NULL;
	bool is_wanted = false;
	JsonbIteratorToken token;
	JsonbValue item;

	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			is_wanted = keyword_matches(value_as_text(&item), name);
		else if (token == WJB_VALUE && is_wanted && (found == NULL || item.type != jbvNull))
			found = memcpy(palloc(sizeof(JsonbValue)), &item, sizeof(JsonbValue));
	}
	return found;
}

bool
options_in_cluster(Jsonb *stored)
{
	const JsonbValue *value = option_value(stored, "cluster");

	return value != NULL && value->type != jbvNull;
}

const KnownProvider *
options_provider(Jsonb *stored)
{
	JsonbValue *value = option_value(stored, "state_provider");
	const KnownProvider *provider = value != NULL && value->type != jbvNull ? state_provider_find(trim_spaces(value_as_text(value))) : NULL;

	return provider != NULL ? provider : state_provider_find("memory");
}

Jsonb *
options_merge(Jsonb *stored, Jsonb *given)
{
	JsonbValue values[lengthof(known_options)];
	JsonbValue *provider = &values[find_option("state_provider") - known_options];
	JsonbValue *partitions = &values[find_option("partitions") - known_options];
	const KnownProvider *named = options_parse(given).provider;
	JsonbParseState *state = NULL;

	for (size_t i = 0; i < lengthof(known_options); i++)
		values[i].type = jbvNull;
	if (stored != NULL)
		collect_values(stored, values);
	collect_values(given, values);
	if (provider->type != jbvNull && option_value(given, "state_provider") != NULL)
		*provider = json_string(named->name);
	else if (provider->type == jbvNull && default_needs_pin() && (stored == NULL || option_value(given, "state_provider") != NULL))
		*provider = json_string(state_provider_default()->name);
	if (partitions->type == jbvNull && setting_default_partitions > 1 && (stored == NULL || option_value(given, "partitions") != NULL))
		*partitions = (JsonbValue){.type = jbvNumeric, .val.numeric = int64_to_numeric(setting_default_partitions)};

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (size_t i = 0; i < lengthof(known_options); i++)
	{
		JsonbValue key = json_string(known_options[i].name);

		if (values[i].type == jbvNull)
			continue;
		pushJsonbValue(&state, WJB_KEY, &key);
		pushJsonbValue(&state, WJB_VALUE, &values[i]);
	}
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

const char *
options_change_of_state(QueryOptions before, QueryOptions after)
{
	if (before.shards != after.shards)
		return "shards";
	return before.dedup_within_watermark != after.dedup_within_watermark ? "dedup_within_watermark" : NULL;
}
