/*
 * The names of the output modes.
 */
#include "postgres.h"

#include "runtime/user_input.h"
#include "worker/output_mode.h"

const char *
output_mode_name(OutputMode mode)
{
	return mode == OUTPUT_APPEND ? "append" : mode == OUTPUT_UPDATE ? "update" :
																	  "complete";
}

OutputMode
output_mode_parse(const char *text)
{
	for (OutputMode mode = OUTPUT_APPEND; mode <= OUTPUT_COMPLETE; mode++)
	{
		if (keyword_matches(text, output_mode_name(mode)))
			return mode;
	}
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid output mode \"%s\"", text),
			errhint("Use append, update or complete."));
}
