// What scripts and pipelines ask of the engine, and expect of its output.
import { memoize } from '../../../core/collections.js';
import type { Rule } from '../../../core/finding.js';
import { automationOf } from '../../../estate/automation/index.js';
import type { Command, Job, Variable } from '../../../estate/automation/model.js';
import type { Estate } from '../../../estate/estate.js';
import { cliConfiguration } from '../cli-configuration.js';
import { sighting, type Observation, type Sighting } from '../sighting.js';
import { argumentSightings } from './arguments.js';
import { commandLinesOf, workspacesRunBy, type CommandLine } from './command-lines.js';

const outputMatching: Rule = {
  id: 'output-matching',
  severity: 'warning',
  title: "A script depends on Terraform's output",
  reason:
    'OpenTofu prints its own name, writes tofu.ui in its JSON log, leaves applyable and complete out of a JSON plan, and draws the detailed graph by default. Nothing fails: the match is just never made. The terraform_version key is unchanged.',
  example: 'terraform plan | grep "Terraform will perform"',
  remedy: 'Match both names, or use plan -detailed-exitcode.',
};

const ignoredEnvironment: Rule = {
  id: 'ignored-environment',
  severity: 'note',
  title: 'An environment variable that OpenTofu ignores',
  reason:
    'The everyday TF_ variables are shared, but not those for Stacks, policies and graph traces. From 1.11 the azurerm backend ignores ARM_ENDPOINT and ARM_MSI_ENDPOINT, which is a warning.',
  example: 'export TF_LOG_STACKS=trace',
  remedy: 'Remove it once nothing runs Terraform there. On Azure, use metadata_host and MSI_ENDPOINT.',
};

export const SCRIPT_RULES = [outputMatching, ignoredEnvironment];

const MATCHERS = /^([ef]?grep|rg|g?sed|g?awk|perl|jq|yq|expr|test|\[\[?)$/;
const TERRAFORM_TEXT =
  /Terraform (?:will perform|used the selected|has been successfully|has compared|has created|planned the|detected the|initialized in|v(?=$|[\d[(\\.]))|terraform\\*\.ui\b/;

function matchedText({ program, words, job }: Command): Sighting[] {
  if (!MATCHERS.test(program) || words.some(({ text }) => /OpenTofu|(?<!\w)tofu\\*\.ui/.test(text))) return [];
  const showsPlan = (): boolean => job.commands.some((other) => other.words.some(({ text }) => text === 'show'));
  return words.slice(1).flatMap((word) => {
    const phrase = TERRAFORM_TEXT.exec(word.text)?.[0];
    if (phrase) return sighting(outputMatching, word, `OpenTofu never prints "${phrase}".`);
    const key = /\bapplyable\b/.exec(word.text)?.[0] ?? /(?<![\w\])])\.(complete)\b/.exec(word.text)?.[1];
    if (key === undefined || (key === 'complete' && !(program === 'jq' && showsPlan()))) return [];
    return sighting(outputMatching, word, `OpenTofu's JSON plan has no "${key}".`);
  });
}

function plainGraph({ command, subcommand, flags }: CommandLine): Sighting[] {
  if (command?.program !== 'terraform' || subcommand !== 'graph') return [];
  if (flags.some(({ name }) => name === 'type' || name === 'plan')) return [];
  const message = 'OpenTofu draws the detailed graph, where Terraform 1.7 and later draw only the resources.';
  return [sighting(outputMatching, { start: command.offset }, message)];
}

function variableSightings(estate: Estate, job: Job, { key, name }: Variable): Sighting[] {
  if (/^TF_(STACKS_\w+|POLICY_\w+|LOG_STACKS|GRAPH_TRACE)$/.test(key)) {
    return [sighting(ignoredEnvironment, name, `OpenTofu ignores ${key}.`)];
  }
  if (/^ARM_(MSI_)?ENDPOINT$/.test(key) && estate.workspaces.some(({ backend }) => backend === 'azurerm')) {
    const message = `From OpenTofu 1.11, the azurerm backend ignores ${key}.`;
    return [sighting(ignoredEnvironment, name, message, { since: 'azureBackendRewritten', severity: 'warning' })];
  }
  if (!/^TF_TOKEN_registry_terraform_io$/i.test(key)) return [];
  if (job.variables.some((other) => /^TF_TOKEN_registry_opentofu_org$/i.test(other.key))) return [];
  return [
    sighting(
      cliConfiguration,
      name,
      'This token is not sent to registry.opentofu.org, which OpenTofu asks by default.',
    ),
  ];
}

export const scriptObservations = memoize((estate: Estate): readonly Observation[] => {
  const lines = commandLinesOf(estate).flatMap((line): Observation[] => {
    const sightings = [...argumentSightings(estate, line), ...plainGraph(line)];
    return sightings.length > 0 ? [{ file: line.job.file.path, sightings, workspaces: line.workspaces }] : [];
  });
  const jobs = automationOf(estate).jobs.flatMap((job): Observation[] => {
    const sightings = [
      ...job.commands.flatMap(matchedText),
      ...job.variables.flatMap((variable) => variableSightings(estate, job, variable)),
    ];
    return sightings.length > 0 ? [{ file: job.file.path, sightings, workspaces: workspacesRunBy(estate, job) }] : [];
  });
  return [...lines, ...jobs];
});

/** By the name of a variable that bears on a backend: the workspaces for which some job sets it. */
export const backendEnvironmentOf = memoize((estate: Estate): ReadonlyMap<string, ReadonlySet<string>> => {
  const { jobs } = automationOf(estate);
  return new Map(
    ['TF_CLOUD_HOSTNAME', 'AWS_ACCESS_KEY_ID'].map((name) => {
      const setting = jobs.filter(({ variables }) => variables.some(({ key }) => key === name));
      return [name, new Set(setting.flatMap((job) => workspacesRunBy(estate, job)))];
    }),
  );
});
