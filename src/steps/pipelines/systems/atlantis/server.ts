// The server's default engine, which is set in Helm values, a configuration file, the environment or flags.
import { memoize } from '../../../../core/collections.js';
import type { Splice } from '../../../../core/edit.js';
import { finding, type Finding, type Rule } from '../../../../core/finding.js';
import { lineEndingAt, lineStart } from '../../../../core/range.js';
import { atLeast } from '../../../../core/version.js';
import { ATLANTIS_FILE } from '../../../../estate/atlantis-projects.js';
import { ANYWHERE } from '../../../../estate/automation/directories.js';
import type { AutomationFile, Job, Variable } from '../../../../estate/automation/model.js';
import { addEntries, addItem, overwrite } from '../../../../formats/data-edit.js';
import { entryOf, itemsAt, mappingsIn, nodeAt, scalarAt, type Mapping } from '../../../../formats/data.js';
import { slice, type Passage } from '../../../../formats/passage.js';
import { parseYamlIn } from '../../../../formats/yaml.js';
import {
  everyWorkspace,
  jobFindingAt,
  fixIn,
  manualCaller,
  mayRun,
  type EngineChoice,
  type PipelineContext,
  type PipelineDetails,
  type PipelineFinding,
} from '../../system.js';
import { pinVersion, renovateHintAt } from '../../versions.js';
import { isOpenTofuRelease, workspacesWithTofuFiles } from './projects.js';
import {
  atlantisTooOld,
  chartVersionAt,
  isHelmValues,
  PER_PROJECT_SINCE,
  serverVersionOf,
  tooOld,
  warnOfServerVersion,
} from './server-version.js';

const atlantisServer: Rule = {
  id: 'atlantis-server',
  severity: 'warning',
  leftover: true,
  title: 'The Atlantis server runs Terraform by default',
  reason:
    'Projects that Atlantis discovers by itself can only be switched through this default. It applies to every repository on the server, so the fix needs review when the allowlist admits several.',
  example: 'defaultTFVersion: 1.5.7',
  remedy: 'Accept the fix once the other repositories have moved, or pin terraform_distribution: terraform in them.',
};

const atlantisServerSetting: Rule = {
  id: 'atlantis-server-setting',
  severity: 'warning',
  title: 'An Atlantis server setting does not cover OpenTofu',
  reason:
    'tf-download-url is ignored for OpenTofu, a plain tofu of the right version keeps Atlantis from downloading tofu<version>, and a custom autoplan-file-list decides which files start a plan.',
  example: '--tf-download-url=https://nexus.example.com/hashicorp',
  remedy: 'Put tofu<version> on the PATH of the server; add .tofu patterns to the list.',
};

export const SERVER_RULES = [atlantisServer, atlantisServerSetting];

const DEFAULT_SINCE = '0.30.0';
const CHART_SINCE = '5.7.0';
/** From this chart on, `defaultTFDistribution` sets the variable of Atlantis 0.33.0 in place of the older one. */
const NEW_VARIABLE_CHART = '5.16.0';

const VERSION = 'default-tf-version';
const INSTALLS_TERRAFORM = /hashicorp(\.com)?\/terraform[:/]/;
const MARKERS = [VERSION, 'repo-allowlist', 'atlantis-url'];
const MAY_CONFIGURE = /(allow|white)list|atlantis[-_]?url|repoConfig|default[-_]?tf|chart/i;
const HELM_KEYS: Partial<Record<string, string>> = {
  [VERSION]: 'defaultTFVersion',
  'default-tf-distribution': 'defaultTFDistribution',
  'repo-allowlist': 'orgAllowlist',
};

/** One way of giving the server its settings. A setting has the name of its flag. */
interface ServerSettings {
  get(setting: string): Passage | undefined;
  /** Undefined if we cannot add settings there. */
  add(settings: readonly (readonly [string, string])[]): Splice[] | undefined;
}

interface AtlantisServer {
  readonly file: AutomationFile;
  readonly offset: number;
  /** Missing settings are added to the first. */
  readonly sources: readonly ServerSettings[];
  readonly job?: Job;
  readonly isHelm?: boolean;
  readonly chart?: string | undefined;
}

const serversIn = memoize(({ files }: PipelineContext['automation']): AtlantisServer[] =>
  files
    .filter(({ text, path }) => /atlantis|allowlist|default-?tf/i.test(text) || path.includes('atlantis'))
    .flatMap((file) => [...serversConfiguredIn(file), ...file.jobs.flatMap(serversStartedBy)]),
);

function settingOf({ sources }: AtlantisServer, setting: string): Passage | undefined {
  return sources.map((source) => source.get(setting)).find(Boolean);
}

/** The setting that takes effect. The chart writes its own variable after `environment`, by default with `terraform`. */
function distributionOf(server: AtlantisServer, release: string | undefined): Passage | undefined {
  const { isHelm, chart, sources } = server;
  const [value, variable] = sources.map((source) => source.get('default-tf-distribution'));
  const oldVariable = settingOf(server, 'tf-distribution');
  if (!isHelm) return settingOf(server, 'default-tf-distribution') ?? oldVariable;
  if (value?.text === '' || (chart !== undefined && !atLeast(chart, CHART_SINCE)))
    return variable ?? oldVariable ?? value;
  const isOldChart = chart !== undefined && !atLeast(chart, NEW_VARIABLE_CHART);
  if (!knowsOnlyOldFlag(release)) return isOldChart ? (variable ?? value) : value;
  return isOldChart ? value : chart === undefined ? (oldVariable ?? value) : oldVariable;
}

function knowsOnlyOldFlag(release: string | undefined): boolean {
  return release !== undefined && !atLeast(release, PER_PROJECT_SINCE);
}

/** Why the server cannot be given OpenTofu. The version alone would then select the Terraform of that number. */
function refusalOf(server: AtlantisServer, release: string | undefined): string | undefined {
  const { isHelm, chart } = server;
  if (chart !== undefined && !atLeast(chart, CHART_SINCE))
    return `Chart ${chart} has no defaultTFDistribution, which needs ${CHART_SINCE} or later. Upgrade it first.`;
  const refusal = tooOld(release, DEFAULT_SINCE);
  if (refusal) return refusal;
  const isOldChart = chart !== undefined && !atLeast(chart, NEW_VARIABLE_CHART);
  if (!isHelm || isOldChart || !knowsOnlyOldFlag(release) || settingOf(server, 'tf-distribution')) return undefined;
  return `From chart ${NEW_VARIABLE_CHART}, defaultTFDistribution sets a variable that Atlantis ${release} does not know, so the server would go on running Terraform. Upgrade it to ${PER_PROJECT_SINCE} or later. Or put ATLANTIS_TF_DISTRIBUTION: terraform under environment, and migrate again.`;
}

/** The engine of the projects that name none. Of several servers, one that runs Terraform decides. */
export function serverChoiceOf(context: PipelineContext): EngineChoice | undefined {
  const { estate, automation } = context;
  const choices = serversIn(automation).map((server): EngineChoice => {
    const distribution = distributionOf(server, serverVersionOf(context));
    const engine = distribution?.text === 'opentofu' ? 'opentofu' : 'terraform';
    const offset = distribution?.start ?? server.offset;
    return { file: server.file.path, offset, engine, workspaces: everyWorkspace(estate), shared: true };
  });
  return choices.find(({ engine }) => engine === 'terraform') ?? choices[0];
}

export function findServers(context: PipelineContext): PipelineFinding[] {
  const servers = serversIn(context.automation);
  return servers.length > 0
    ? servers.flatMap((server) => switchServer(context, server) ?? [])
    : context.automation.files.flatMap((file) => findAutodiscovery(context, file) ?? []);
}

/** Projects that Atlantis discovers take the default of a server that the estate does not describe. */
function findAutodiscovery({ estate, settings }: PipelineContext, file: AutomationFile): PipelineFinding | undefined {
  const [root] = file.documents;
  const mode = scalarAt(root, 'autodiscover', 'mode');
  const discovers = mode?.text === 'enabled' || (mode?.text !== 'disabled' && itemsAt(root, 'projects').length === 0);
  if (!ATLANTIS_FILE.test(file.path) || !root || !discovers) return undefined;
  const listed = new Set(estate.atlantisProjects.map(({ directory }) => directory));
  const unlisted = everyWorkspace(estate).filter((workspace) => !listed.has(workspace));
  if (unlisted.length === 0) return undefined;
  const message = `Atlantis discovers projects here, and runs them with the server's default. Start it with --default-tf-distribution=opentofu and --default-tf-version=${settings.target}, or list the projects.`;
  return jobFindingAt(file.path, atlantisServer, mode?.start ?? 0, message, { runs: mayRun(unlisted), plans: true });
}

function switchServer(context: PipelineContext, server: AtlantisServer): PipelineFinding | undefined {
  const { estate, automation, settings } = context;
  const { file, sources, job, isHelm } = server;
  const { target } = settings;
  const get = (setting: string): Passage | undefined => settingOf(server, setting);
  const release = serverVersionOf(context);
  const distribution = distributionOf(server, release);
  const version = get(VERSION);
  const versions = job && version ? automation.valuesOf(job, version.text) : [version?.text ?? ''];
  const suitsTofu = (each: string): boolean =>
    each === '' || (each === ANYWHERE && versions.length > 1) || isOpenTofuRelease(each);
  if (distribution?.text === 'opentofu' && versions.every(suitsTofu)) return undefined;

  const report = (rule: Rule, message: string, details?: PipelineDetails): PipelineFinding =>
    jobFindingAt(file.path, rule, version?.start ?? server.offset, message, {
      runs: mayRun(everyWorkspace(estate)),
      plans: estate.atlantisProjects.length === 0,
      ...details,
    });
  const refusal = refusalOf(server, release);
  if (refusal) return report(atlantisTooOld, refusal);

  const key = !isHelm && knowsOnlyOldFlag(release) ? 'tf-distribution' : 'default-tf-distribution';
  // Helm values get the chart's key and every variable that they have, so that no upgrade brings Terraform back.
  const written = isHelm ? [...sources.map((source) => source.get(key)), get('tf-distribution')] : [distribution];
  const missing = Object.entries({
    ...(!written[0] && { [key]: 'opentofu' }),
    ...(!version && { [VERSION]: target }),
  });
  const additions = missing.length > 0 ? sources[0]?.add(missing) : [];
  if (!additions)
    return report(
      manualCaller,
      `Give the Atlantis server ${variableFor(key)}=opentofu and ${variableFor(VERSION)}=${target}.`,
    );
  const pinned =
    version && (job ? pinVersion(context, job, version).edits : renovateHintAt(file.path, file.text, version.start));
  const splices = [
    ...written.flatMap((each) => (each ? overwrite(each, 'opentofu') : [])),
    ...(version && !job ? [overwrite(version, version.text.startsWith('v') ? `v${target}` : target)] : []),
    // These come last, because they may go at the same offset at which a blank value is filled in.
    ...additions,
  ];
  const warnings = warnOfServerVersion(release, file.path);
  const warn = ({ start }: Passage, message: string): void => {
    warnings.push(finding(atlantisServerSetting, { file: file.path, offset: start, message }));
  };
  const [mirror, fileList] = [get('tf-download-url'), get('autoplan-file-list')];
  if (mirror)
    warn(mirror, `Atlantis does not download OpenTofu from this mirror. Put tofu${target} on the server's PATH.`);
  if (fileList && !fileList.text.includes('tofu') && workspacesWithTofuFiles(estate).size > 0)
    warn(fileList, 'This list does not match .tofu files, so changing one starts no plan.');
  const isShared = /[*,]/.test(get('repo-allowlist')?.text ?? '');
  const message = `This Atlantis server runs Terraform by default, for every repository that it serves${isShared ? ', and its allowlist admits several' : ''}.`;
  const fix = fixIn(file.path, `Run OpenTofu ${target} by default`, splices, pinned);
  return report(atlantisServer, message, { fix: { ...fix, safety: isShared ? 'review' : 'safe' }, warnings });
}

/**
 * For a step that names the binary with its version. Atlantis takes a plain binary of its default engine, if that has
 * the right version, and then never downloads it under that name. A `COPY --from` gets the name when it is switched.
 */
export function warnOfPlainBinary({ automation, estate, settings, stays }: PipelineContext): Finding[] {
  return automation.files
    .filter(({ kind, text }) => kind === 'dockerfile' && text.includes('runatlantis/atlantis'))
    .filter(({ text }) => !/(tofu|terraform)(\d|\$)/.test(text))
    .flatMap(({ path, text }) => {
      const keepsTerraform = everyWorkspace(estate).some(stays) && INSTALLS_TERRAFORM.test(text);
      const offset = text.search(keepsTerraform ? INSTALLS_TERRAFORM : /hashicorp\.com\/terraform\/|opentofu/);
      const [plain, versioned] = keepsTerraform
        ? ['terraform', 'terraform<version>']
        : ['tofu', `tofu${settings.target}`];
      const message = `The workflow steps now call ${versioned}. Atlantis does not create that file when this image's plain ${plain} has the same version. Link ${versioned} to it in the image.`;
      return offset < 0 ? [] : finding(atlantisServerSetting, { file: path, offset, message });
    });
}

function variableFor(setting: string): string {
  return `ATLANTIS_${setting.toUpperCase().replaceAll('-', '_')}`;
}

function serversConfiguredIn(file: AutomationFile): AtlantisServer[] {
  if ((file.kind !== 'manifest' && file.kind !== 'atlantis') || !MAY_CONFIGURE.test(file.text)) return [];
  const outer = file.documents.flatMap(mappingsIn);
  const embedded = outer
    .flatMap(({ entries }) => entries)
    .flatMap(({ key, value }) =>
      value.kind === 'scalar' && value.style === 'block' && /^values$|\.ya?ml$/.test(key.text)
        ? parseYamlIn(value).documents
        : [],
    );
  const configMaps = new Set(outer.map((owner) => nodeAt(owner, 'data')));
  const chart = outer.map(chartVersionAt).find(Boolean);
  const released = outer
    .filter((node) => scalarAt(node, 'chart', 'spec', 'chart')?.text === 'atlantis')
    .map((node) => nodeAt(node, 'values'));
  return [...outer, ...embedded.flatMap(mappingsIn)].flatMap((node): AtlantisServer[] => {
    if (isHelmValues(node) || released.includes(node)) {
      const sources = [inMapping(file.text, node, (setting) => HELM_KEYS[setting])];
      const environment = nodeAt(node, 'environment');
      if (environment?.kind === 'mapping') sources.push(inMapping(file.text, environment, variableFor));
      return [{ file, offset: node.start, isHelm: true, chart, sources }];
    }
    const keyFor = configMaps.has(node) ? variableFor : (setting: string) => setting;
    return MARKERS.some((marker) => entryOf(node, keyFor(marker)))
      ? [{ file, offset: node.start, sources: [inMapping(file.text, node, keyFor)] }]
      : [];
  });
}

function serversStartedBy(job: Job): AtlantisServer[] {
  const sources = [inEnvironment(job), inFlags(job)];
  for (const marker of MARKERS) {
    for (const source of sources) {
      const value = source.get(marker);
      if (value) return [{ file: job.file, job, offset: value.start, sources: [source, ...sources] }];
    }
  }
  return [];
}

function inMapping(text: string, node: Mapping, keyFor: (setting: string) => string | undefined): ServerSettings {
  return {
    get: (setting) => scalarAt(node, keyFor(setting) ?? ''),
    add(settings) {
      const pairs = settings.map(([setting, value]) => [keyFor(setting) ?? setting, value] as const);
      return addEntries(text, node, pairs, keyFor(VERSION));
    },
  };
}

function inEnvironment({ file: { text }, variables, node }: Job): ServerSettings {
  const variable = (setting: string): Variable | undefined => variables.find(({ key }) => key === variableFor(setting));
  return {
    get: (setting) => variable(setting)?.value,
    add(settings) {
      const neighbour = MARKERS.map(variable).find(Boolean)?.name;
      const pairs = settings.map(([setting, value]) => [variableFor(setting), value] as const);
      const holder = nodeAt(node, 'env') ?? nodeAt(node, 'environment');
      if (holder?.kind === 'mapping') return addEntries(text, holder, pairs, variableFor(VERSION));
      if (holder?.kind === 'list') {
        const below = `${lineEndingAt(text, holder.start)}${' '.repeat(holder.start - lineStart(text, holder.start) + 2)}`;
        const named = ([name, value]: readonly [string, string]): string =>
          holder.flow ? `{ name: ${name}, value: ${value} }` : `name: ${name}${below}value: ${value}`;
        return pairs.map((pair) =>
          addItem(text, holder, holder.items[0]?.kind === 'mapping' ? named(pair) : pair.join('=')),
        );
      }
      if (!neighbour || text[neighbour.end] !== '=' || /["']/.test(text[neighbour.start - 1] ?? '')) return undefined;
      const flag = /(-e|--env) $/.exec(text.slice(lineStart(text, neighbour.start), neighbour.start))?.[0] ?? '';
      const added = pairs.map((pair) => `${pair.join('=')} ${flag}`).join('');
      return [{ start: neighbour.start, end: neighbour.start, text: added }];
    },
  };
}

function inFlags({ file: { text }, commands, node }: Job): ServerSettings {
  const words = commands.flatMap((command) => command.words);
  const indexOf = (setting: string): number =>
    words.findIndex((word) => word.text === `--${setting}` || word.text.startsWith(`--${setting}=`));
  return {
    get(setting) {
      const word = words[indexOf(setting)];
      return word && (word.text.includes('=') ? slice(word, setting.length + 3) : words[indexOf(setting) + 1]);
    },
    add(settings) {
      const neighbour = MARKERS.map((marker) => words[indexOf(marker)]).find(Boolean);
      if (!neighbour) return undefined;
      const flags = settings.map(([setting, value]) => `--${setting}=${value}`);
      const list = ['command', 'args']
        .map((key) => nodeAt(node, key))
        .find((each) => each?.kind === 'list' && each.items.some(({ start }) => start === neighbour.start));
      if (list?.kind === 'list') return flags.map((flag) => addItem(text, list, list.flow ? `"${flag}"` : flag));
      const quote = /["']/.exec(text[neighbour.start - 1] ?? '')?.[0] ?? '';
      const gap = /,\s*"$/.test(text.slice(0, neighbour.start)) ? '", "' : `${quote} ${quote}`;
      return [{ start: neighbour.start, end: neighbour.start, text: flags.map((flag) => flag + gap).join('') }];
    },
  };
}
