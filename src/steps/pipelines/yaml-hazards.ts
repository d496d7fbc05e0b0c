// YAML scalars that cannot be edited as they read.
import { memoize } from '../../core/collections.js';
import type { Range } from '../../core/range.js';
import type { AutomationFile } from '../../estate/automation/model.js';
import { mappingsIn, scalarsAt } from '../../formats/data.js';
import { parseYamlFile, YAML_FILE } from '../../formats/yaml.js';
import type { TextFile } from '../../tree/text-file.js';

export interface Hazard extends Range {
  readonly why: string;
}

/** CloudFormation's template string and compose's merge controls keep the text as the value. */
const TRANSPARENT_TAG = /^!(Sub|override|reset|)$/;
const NAMING_KEY =
  /^(name|id|key|group|stage|labels?|tags|environment|context|paths?|dir|director(y|ies)|working[-_]?directory)$/i;

export const hazardsIn = memoize((source: AutomationFile | TextFile): Hazard[] => {
  if (!YAML_FILE.test(source.path) || !/[\s[{,][&!]\w/.test(source.text)) return [];
  const { documents } = 'documents' in source ? source : parseYamlFile(source);
  const entries = documents.flatMap(mappingsIn).flatMap((mapping) => mapping.entries);
  return entries.flatMap(({ key, value }) =>
    scalarsAt(value).flatMap(({ start, end, text, tag, isAliased }): Hazard[] => {
      if (tag !== undefined && !TRANSPARENT_TAG.test(tag)) return [{ start, end, why: `its value comes from ${tag}` }];
      const isName = isAliased && NAMING_KEY.test(key.text) && /^terraform(\s|$)/.test(text);
      return isName ? [{ start, end, why: `an anchor makes the same text the value of "${key.text}"` }] : [];
    }),
  );
});
