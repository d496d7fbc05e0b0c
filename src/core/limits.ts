// Bounds on what we read, set well above real use. docs/limits.md states them,
// and those that stand beside their one use.

export const MAX_FILE_BYTES = 16 * 1024 * 1024;
export const MAX_STATE_BYTES = 256 * 1024 * 1024;
export const MAX_PULLED_BYTES = 1024 * 1024 * 1024;
export const MAX_NESTING_DEPTH = 400;
export const MAX_YAML_TOKENS = 2_000_000;
export const MAX_YAML_ALIASES = 10_000;
export const MAX_REPLY_BYTES = 32 * 1024 * 1024;
export const MAX_ARCHIVE_BYTES = 2 * 1024 * 1024 * 1024;
export const MAX_EXPANDED_BYTES = 4 * 1024 * 1024 * 1024;
export const MAX_ARCHIVE_ENTRIES = 100_000;
export const MAX_PLAN_INPUTS = 50_000;
export const MAX_LISTED_COMMITS = 10_000;
export const MAX_SAMPLED_COMMITS = 30;
/** Of what git or a forge says when it fails. */
export const LONGEST_COMPLAINT = 600;
export const MAX_RENAME_MILLISECONDS = 2000;

export const TOO_DEEP = `Nesting is deeper than the limit of ${MAX_NESTING_DEPTH} levels`;
