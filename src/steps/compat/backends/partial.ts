// Backend settings that stand outside the backend block.
import { backendType } from '../../../core/backends.js';
import { groupBy, memoize, remember } from '../../../core/collections.js';
import { valueOf } from '../../../core/fact.js';
import { pathMatcher } from '../../../core/globs.js';
import { childOf, directoryOf, joinPath, nameOf } from '../../../core/paths.js';
import { CONFIG_FILE, type DeclaredDeployment } from '../../../core/settings.js';
import { automationOf } from '../../../estate/automation/index.js';
import { argumentFilesIn } from '../../../estate/deployments/candidates.js';
import { isParsed, readDocument, type BrokenDocument, type Document } from '../../../estate/document.js';
import type { Estate } from '../../../estate/estate.js';
import type { Unit } from '../../../estate/terragrunt/unit.js';
import type { Workspace } from '../../../estate/workspace.js';
import { HclObject, type HclValue } from '../../../hcl/value.js';
import type { Tree } from '../../../tree/tree.js';
import { commandLinesOf } from '../../command-lines.js';
import { parseErrorFinding } from '../../readable.js';
import type { StepContext } from '../../step.js';
import type { CompatFinding } from '../rule-set.js';
import { backendSettingsIn, type BackendSetting } from './differences.js';

export interface PartialConfiguration {
  readonly file: string;
  readonly document?: Document;
  readonly settings: readonly BackendSetting[];
  /** Known for a Terragrunt unit and a file named `*.TYPE.tfbackend`. */
  readonly type?: string | undefined;
  readonly problem?: CompatFinding;
}

/** One value of `-backend-config`. */
interface BackendConfigValue {
  readonly value: string;
  readonly inline: PartialConfiguration | undefined;
}

function given(value: string, file: string, start: number): BackendConfigValue {
  const [, name, nested = ''] = /^["']?(\w+)=(.*)/s.exec(value) ?? [];
  if (name === undefined) return { value: value.replace(/^["']|["']$/g, ''), inline: undefined };
  const inner = nested.startsWith('{') ? [...nested.matchAll(/[{,\n]\s*"?(\w+)"?\s*[=:]/g)] : [];
  const settings = [name, ...inner.map(([, key = '']) => `${name}.${key}`)].map((each) => ({ name: each, start }));
  return { value, inline: { file, settings } };
}

const givenByAutomation = memoize((estate: Estate): ReadonlyMap<string, readonly BackendConfigValue[]> => {
  const automation = automationOf(estate);
  const byWorkspace = new Map<string, BackendConfigValue[]>();
  for (const { job, flags, workspaces } of commandLinesOf(estate)) {
    const values = flags.flatMap(({ name, value }) =>
      name === 'backend-config' && value
        ? automation.valuesOf(job, value.text).map((each) => given(each, job.file.path, value.start))
        : [],
    );
    for (const workspace of values.length > 0 ? workspaces : [])
      remember(byWorkspace, workspace, () => []).push(...values);
  }
  return byWorkspace;
});

const fromDocument = memoize((document: Document): PartialConfiguration => {
  const suffix = /\.(\w+)\.tfbackend$/.exec(document.path)?.[1] ?? '';
  // A suffix such as "local" or "cloud" may well be the name of an environment, and must not turn the checks off.
  const type = suffix === 'remote' || (suffix !== 'cloud' && backendType(suffix).arguments) ? suffix : undefined;
  return { file: document.path, document, settings: backendSettingsIn(document.body), type };
});

const fromBroken = memoize((document: BrokenDocument): PartialConfiguration => {
  const { file, rule, severity, offset, message } = parseErrorFinding(document);
  return { file, settings: [], problem: { rule, severity, offset, message } };
});

export function partialFileAt(tree: Tree, path: string): PartialConfiguration[] {
  const document = tree.exists(path) ? readDocument(tree, tree.realPath(path)) : undefined;
  if (!document) return [];
  if (isParsed(document)) return [fromDocument(document)];
  return path.endsWith('.tfbackend') ? [fromBroken(document)] : [];
}

function filesNamed(tree: Tree, workspace: string, written: string): string[] {
  const path = joinPath(workspace, written);
  const [directory, name] = [directoryOf(path), nameOf(path)];
  if (!path.includes('*')) return [path];
  // A name that is unknown as a whole would match the configuration itself.
  if (directory.includes('*') || !/\.\w+$/.test(name) || !tree.exists(directory)) return [];
  return tree
    .filesIn(directory)
    .filter(pathMatcher([name]))
    .map((each) => childOf(directory, each));
}

function namesIn(config: HclValue | undefined, prefix = ''): string[] {
  if (!(config instanceof HclObject)) return [];
  return config.names.flatMap((name) => [prefix + name, ...(prefix ? [] : namesIn(config.get(name), `${name}.`))]);
}

const fromUnit = memoize(({ remoteState }: Unit): PartialConfiguration[] => {
  if (!remoteState) return [];
  const settings = namesIn(remoteState.config).map((name) => ({ name, start: remoteState.offset }));
  return [{ file: remoteState.document.path, settings, type: valueOf(remoteState.backend) }];
});

const declaredBy = memoize((all: readonly DeclaredDeployment[]) => groupBy(all, ({ workspace }) => workspace));

/** `generated` tells that Terragrunt writes its `remote_state` into a backend block, where it is checked. */
export function partialConfigurationsOf(
  { estate, original, settings }: StepContext,
  { path, backend = '' }: Workspace,
  generated: boolean,
): PartialConfiguration[] {
  const { tree } = estate;
  const declared = (declaredBy(settings.deployments).get(path) ?? [])
    .flatMap(({ backendConfig }) => backendConfig)
    .map((value) => given(value, CONFIG_FILE, valueOf(tree.read(CONFIG_FILE))?.text.indexOf(value) ?? 0));
  const all = [...(givenByAutomation(original).get(path) ?? []), ...declared];
  const unit = generated ? undefined : estate.unitAt(path);
  const backendFiles = argumentFilesIn(original).get(path)?.backendFiles ?? [];
  if (all.length + backendFiles.length === 0) return unit ? fromUnit(unit) : [];
  const named = all.flatMap(({ value, inline }) => (inline ? [] : filesNamed(tree, path, value)));
  // A file may have "backend" in its name and hold the variables of a backend service.
  const loose = backendFiles
    .flatMap((file) => partialFileAt(tree, joinPath(path, file)))
    .filter(
      (each) =>
        each.file.endsWith('.tfbackend') || each.settings.some(({ name }) => name in backendType(backend).location),
    );
  return [
    ...all.flatMap(({ inline }) => inline ?? []),
    ...new Set([...named.flatMap((file) => partialFileAt(tree, file)), ...loose]),
    ...(unit ? fromUnit(unit) : []),
  ];
}
