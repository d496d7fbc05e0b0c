// Update bots rewrite lock files, so they have to ask the registry that the lock names.
import type { Rule } from '../../../core/finding.js';
import { pathMatcher } from '../../../core/globs.js';
import { addItem, addProperty, overwrite } from '../../../formats/data-edit.js';
import { itemsAt, nodeAt, scalarAt, scalarsAt } from '../../../formats/data.js';
import { parseJsonData } from '../../../formats/json.js';
import { parseYamlFile, withoutAnchors } from '../../../formats/yaml.js';
import type { TextFile } from '../../../tree/text-file.js';
import { everyWorkspace, mayServe, patchOf, type Patcher, type Scope, type Site } from '../site.js';
import { sitesInFiles } from './settings-files.js';

const updateBot: Rule = {
  id: 'update-bot',
  severity: 'warning',
  leftover: true,
  title: "Renovate or Dependabot still asks Terraform's registry",
  reason: 'It would propose versions, and write lock file hashes, from a registry that OpenTofu does not use.',
  example: '- package-ecosystem: terraform',
  remedy: 'The fix sets package-ecosystem: opentofu, or adds a Renovate rule with registry.opentofu.org.',
};

const RENOVATE = /^(\.(github|gitlab)\/)?(\.renovaterc(\.json5?)?|renovate\.json5?)$/;
const DEPENDABOT = /^\.github\/dependabot\.ya?ml$/;
const PACKAGE_RULE =
  '{ "matchDatasources": ["terraform-provider", "terraform-module"], "registryUrls": ["https://registry.opentofu.org"] }';

export const bots: Patcher = {
  rules: [updateBot],
  sitesIn: (scope) =>
    sitesInFiles(scope, [
      [RENOVATE, renovate],
      [DEPENDABOT, dependabot],
    ]),
};

function dependabot({ estate }: Scope, source: TextFile): Site[] {
  const { path: file, text } = source;
  const { documents, problem } = parseYamlFile(source);
  if (problem && /package-ecosystem:\W*terraform/.test(withoutAnchors(text))) {
    return [
      {
        rule: updateBot,
        file,
        offset: problem.offset,
        ties: [],
        message: 'This file does not parse. Correct it, and set package-ecosystem: opentofu.',
      },
    ];
  }
  return itemsAt(documents[0], 'updates').flatMap((update) => {
    const ecosystem = scalarAt(update, 'package-ecosystem');
    if (ecosystem?.text !== 'terraform') return [];
    const globs = [...scalarsAt(update, 'directory'), ...scalarsAt(update, 'directories')].map(
      (each) => each.text.replace(/^\/+/, '') || '**',
    );
    const serves = mayServe(everyWorkspace(estate).filter(pathMatcher(globs)));
    const patch = patchOf(file, 'Update as OpenTofu', [overwrite(ecosystem, 'opentofu')]);
    return [
      {
        rule: updateBot,
        file,
        offset: ecosystem.start,
        ties: [],
        serves,
        patch,
        message: 'Dependabot updates this directory as Terraform.',
      },
    ];
  });
}

function renovate({ estate }: Scope, { path: file, text }: TextFile): Site[] {
  if (text.includes('registry.opentofu.org') || estate.directories.length === 0) return [];
  const [root] = parseJsonData(text).documents;
  const enabled = scalarsAt(root, 'enabledManagers');
  const isOff =
    scalarAt(root, 'terraform', 'enabled')?.text === 'false' ||
    (enabled.length > 0 && !enabled.some((name) => name.text.startsWith('terra')));
  if (isOff) return [];
  const place = { rule: updateBot, file, offset: 0, ties: [], serves: mayServe(everyWorkspace(estate)) };
  const message = "Renovate looks providers and modules up in Terraform's registry.";
  if (root?.kind !== 'mapping')
    return [{ ...place, message: `${message} Add this to its packageRules: ${PACKAGE_RULE}` }];
  const rules = nodeAt(root, 'packageRules');
  const splice =
    rules?.kind === 'list'
      ? addItem(text, rules, PACKAGE_RULE)
      : addProperty(text, root, `"packageRules": [${PACKAGE_RULE}]`);
  return [{ ...place, message, patch: patchOf(file, "Use OpenTofu's registry", [splice]) }];
}
