// `jsondecode` and `yamldecode`. Past a limit of ours Terragrunt still has a value, so `try` must not pass over that.
import type { ScalarTag } from 'yaml';
import { memoize } from '../../core/collections.js';
import { messageOf } from '../../core/errors.js';
import { MAX_YAML_ALIASES } from '../../core/limits.js';
import { yamlDocumentsIn } from '../../formats/yaml-values.js';
import { asString, attempt, fromData, invalid, stop, Text, Unknown, type Value } from './value.js';

/** Many units decode the same file, and `file()` gives each of them the same object. */
function decoder(decode: (text: string) => unknown): (text: Value) => Value {
  const valueOf = (text: Value): Value => attempt(() => fromData(decode(asString(text))));
  const once = memoize<Text, Value>(valueOf);
  return (text) => (text instanceof Text ? once(text) : valueOf(text));
}

export const jsondecode = decoder((text) => {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's message quotes the text, which may be a secret.
    return invalid('the text given to jsondecode() is not JSON');
  }
});

/** Terragrunt reads numbers as YAML 1.2 does, and bools as 1.1 does. */
const WORDY_BOOL: ScalarTag = {
  tag: 'tag:yaml.org,2002:bool',
  default: true,
  test: /^(?:[yYnN]|[yY]es|YES|[nN]o|NO|[oO]n|ON|[oO]ff|OFF)$/,
  resolve: (word) => /^(y|on)/i.test(word),
};

function pastLimit(cause: string): never {
  stop(new Unknown(`the text given to yamldecode() is not read: ${cause.charAt(0).toLowerCase()}${cause.slice(1)}`));
}

export const yamldecode = decoder((text) => {
  let documents;
  try {
    // The library does not take a lone CR for a line break.
    documents = yamlDocumentsIn(text.replace(/\r(?!\n)/g, '\n'), {
      merge: true,
      uniqueKeys: false,
      logLevel: 'silent',
      customTags: [WORDY_BOOL],
    });
  } catch (error) {
    pastLimit(messageOf(error));
  }
  const [document, ...others] = documents;
  if (!document || others.length > 0) invalid('the text given to yamldecode() is not one YAML document');
  try {
    if (document.errors.length === 0) return document.toJS({ maxAliasCount: MAX_YAML_ALIASES });
  } catch (error) {
    if (messageOf(error).startsWith('Excessive alias count')) {
      pastLimit(`its aliases expand past the limit of ${MAX_YAML_ALIASES} uses`);
    }
  }
  return invalid('the text given to yamldecode() is not YAML');
});
