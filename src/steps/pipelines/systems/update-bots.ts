// Renovate and Dependabot rewrite lock files, so they must use the registry that the lock files name.
import type { Rule } from '../../../core/finding.js';
import { pathMatcher } from '../../../core/globs.js';
import type { Estate } from '../../../estate/estate.js';
import { addItem, addProperty, overwrite } from '../../../formats/data-edit.js';
import { itemsAt, nodeAt, scalarAt, scalarsAt } from '../../../formats/data.js';
import { parseJsonData } from '../../../formats/json.js';
import { parseYamlFile, withoutAnchors } from '../../../formats/yaml.js';
import type { TextFile } from '../../../tree/text-file.js';
import { everyWorkspace, jobFindingAt, fixIn, mayRun, type PipelineFinding, type System } from '../system.js';
import { findInFiles } from '../unreadable.js';

const updateBot: Rule = {
  id: 'update-bot',
  severity: 'warning',
  leftover: true,
  title: "Renovate or Dependabot still uses Terraform's registry",
  reason: 'It would propose versions, and write lock file hashes, from a registry that OpenTofu does not use.',
  example: '- package-ecosystem: terraform',
  remedy: 'The fix sets package-ecosystem: opentofu, or adds a Renovate rule with registry.opentofu.org.',
};

const RENOVATE = /^(\.(github|gitlab)\/)?(\.renovaterc(\.json5?)?|renovate\.json5?)$/;
const DEPENDABOT = /^\.github\/dependabot\.ya?ml$/;
// A source that names a host already has `registryUrls`, which a rule would overwrite. Only JSONata can match "has none".
const PACKAGE_RULE =
  '{ "matchDatasources": ["terraform-provider", "terraform-module"], "matchJsonata": ["registryUrls ? false : true"], "registryUrls": ["https://registry.opentofu.org"] }';

export const updateBots: System = {
  rules: [updateBot],
  settingsFiles: [RENOVATE, DEPENDABOT],
  find: (context) => [
    ...findInFiles(context, RENOVATE, (source) => renovate(context.estate, source)),
    ...findInFiles(context, DEPENDABOT, (source) => dependabot(context.estate, source)),
  ],
};

function dependabot(estate: Estate, source: TextFile): PipelineFinding[] {
  const { path, text } = source;
  const { documents, problem } = parseYamlFile(source);
  if (problem && /package-ecosystem:\W*terraform/.test(withoutAnchors(text))) {
    const message = 'This file does not parse. Correct it, and set package-ecosystem: opentofu.';
    return [jobFindingAt(path, updateBot, problem.offset, message)];
  }
  return itemsAt(documents[0], 'updates').flatMap((update) => {
    const ecosystem = scalarAt(update, 'package-ecosystem');
    if (ecosystem?.text !== 'terraform') return [];
    const directories = [...scalarsAt(update, 'directory'), ...scalarsAt(update, 'directories')];
    const globs = directories.map((each) => each.text.replace(/^\/+/, '') || '**');
    return jobFindingAt(path, updateBot, ecosystem.start, 'Dependabot updates this directory as Terraform.', {
      runs: mayRun(everyWorkspace(estate).filter(pathMatcher(globs))),
      fix: fixIn(path, 'Update as OpenTofu', [overwrite(ecosystem, 'opentofu')]),
    });
  });
}

function renovate(estate: Estate, { path, text }: TextFile): PipelineFinding[] {
  if (text.includes('registry.opentofu.org') || estate.directories.length === 0) return [];
  const [root] = parseJsonData(text).documents;
  const enabled = scalarsAt(root, 'enabledManagers');
  if (scalarAt(root, 'terraform', 'enabled')?.text === 'false') return [];
  if (enabled.length > 0 && !enabled.some((name) => name.text.startsWith('terra'))) return [];
  const runs = mayRun(everyWorkspace(estate));
  const message = "Renovate looks up providers and modules in Terraform's registry.";
  if (root?.kind !== 'mapping')
    return [jobFindingAt(path, updateBot, 0, `${message} Add this to its packageRules: ${PACKAGE_RULE}`, { runs })];
  const rules = nodeAt(root, 'packageRules');
  const splice =
    rules?.kind === 'list'
      ? addItem(text, rules, PACKAGE_RULE)
      : addProperty(text, root, `"packageRules": [${PACKAGE_RULE}]`);
  return [jobFindingAt(path, updateBot, 0, message, { runs, fix: fixIn(path, "Use OpenTofu's registry", [splice]) })];
}
