// What HCP gives a run, turned into arguments and an environment for a plan on this machine.
import fs from 'node:fs';
import { resolve } from 'node:path';
import { uniqueBy } from '../../core/collections.js';
import type { Deployment } from '../../core/deployment.js';
import { found, unknown, valueOf, type Fact } from '../../core/fact.js';
import {
  nameOfHcpWorkspace,
  runVariablesOf,
  variablesInRuns,
  type HcpVariable,
  type HcpWorkspace,
} from '../../core/hcp.js';
import { joinPath, leavesEstate } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { CONFIG_FILE } from '../../core/settings.js';
import { isParsed, parseDocument } from '../../estate/document.js';
import { configurationOf } from '../../estate/module.js';
import { passageAt } from '../../formats/passage.js';
import { wordsIn } from '../../formats/shell.js';
import { parseLoneExpression } from '../../hcl/native.js';
import { blocksOf } from '../../hcl/query.js';
import { quote } from '../../hcl/quote.js';
import { isDirectory } from '../../tree/walk.js';
import type { OpenedEstate } from '../open-estate.js';

/** Values that rank alike. */
export interface VariableLayer {
  /** The text of a var file. */
  readonly file: string;
  /** As given to `-var`. */
  readonly settings: readonly string[];
}

export interface RunInputs {
  /** They beat `*.auto.tfvars`, and lose to `-var` and `-var-file`. */
  readonly ordinary: VariableLayer;
  /** They beat everything. */
  readonly priority: VariableLayer;
  /** Laid over the engine's environment. */
  readonly env: NodeJS.ProcessEnv;
  /** To keep out of the engine's messages. */
  readonly secrets: readonly string[];
  /** Where the plan's inputs differ from HCP's. */
  readonly notes: readonly string[];
}

const PLAN_ARGUMENTS = ['TF_CLI_ARGS', 'TF_CLI_ARGS_plan'];
/** They choose a region or an account by a plain name. Any other might start a program, or say where credentials go. */
const HARMLESS =
  /^(AWS_(DEFAULT_)?REGION|GOOGLE_(CLOUD_)?(PROJECT|REGION|ZONE)|GCLOUD_(PROJECT|REGION|ZONE)|CLOUDSDK_(CORE_PROJECT|COMPUTE_(REGION|ZONE))|ARM_(SUBSCRIPTION|TENANT)_ID)$/;
const DYNAMIC_CREDENTIALS = /^TFC_\w+_(PROVIDER_AUTH|BACKED_\w+_AUTH)(_|$)/;
/** They steer HCP's own runner, or other commands than `plan`. */
const FOR_THE_RUNNER = /^(TFC_|TFE_PARALLELISM$|CONFIRM_DESTROY$|TF_(LOG|CLI_ARGS|IN_AUTOMATION$|INPUT$))/;
const CHANGES_NO_PLAN = /^--?(parallelism|lock|lock-timeout|input|no-color|compact-warnings)(=|$)|^\d+\w?$/;
const STRING = /"(?:[^"\\\n]|\\.)*"/g;

interface ExtraArguments {
  readonly varFiles: string[];
  readonly variables: string[];
  /** The names of the options that are not passed on. */
  readonly others: string[];
}

/** What `TF_CLI_ARGS` adds to HCP's plans. A sensitive one is taken from this shell. */
function extraArgumentsOf(workspace: HcpWorkspace, env: NodeJS.ProcessEnv): ExtraArguments {
  const variables = valueOf(variablesInRuns(workspace)) ?? [];
  const words = PLAN_ARGUMENTS.flatMap((name) => {
    const variable = variables.find(({ category, key }) => category === 'env' && key === name);
    return variable ? wordsIn(passageAt(variable.value ?? env[name] ?? '')).map(({ text }) => text) : [];
  });
  const extra: ExtraArguments = { varFiles: [], variables: [], others: [] };
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const [, option, attached] = /^--?(var|var-file)(?:=(.*))?$/s.exec(word) ?? [];
    if (option) extra[option === 'var' ? 'variables' : 'varFiles'].push(attached ?? words.shift() ?? '');
    else if (word.startsWith('-') && !CHANGES_NO_PLAN.test(word)) extra.others.push(word.replace(/=.*/s, ''));
  }
  return extra;
}

/**
 * The deployment with the var files of HCP's runs. One that starts from a VCS link has only those of `TF_CLI_ARGS`,
 * whatever lies in the directory. A `[[deployment]]` table still counts, since it may supply sensitive values.
 */
export function asRunBy(workspace: HcpWorkspace, deployment: Deployment, env: NodeJS.ProcessEnv): Deployment {
  const extra = extraArgumentsOf(workspace, env);
  const isLinked = workspace.vcs !== undefined && workspace.executionMode !== 'local';
  const own = isLinked && deployment.origin !== CONFIG_FILE ? { varFiles: [], variables: [] } : deployment;
  const isSettled = deployment.doubt?.about === 'variables' && (isLinked || extra.varFiles.length > 0);
  const outside = extra.varFiles.find(
    (file) => leavesEstate(joinPath(deployment.workspace, file)) || /^[/~]/.test(file),
  );
  const reason = `TF_CLI_ARGS of ${nameOfHcpWorkspace(workspace)} names the var file ${outside ?? ''}, which is outside the estate. Run on a directory that holds it.`;
  return {
    ...deployment,
    hcp: workspace,
    varFiles: uniqueBy([...extra.varFiles, ...own.varFiles], (file) => joinPath('.', file)),
    variables: [...extra.variables, ...own.variables],
    doubt: outside ? { about: 'backend', reason, candidates: [] } : isSettled ? undefined : deployment.doubt,
  };
}

/** Undefined where the root module cannot be read, so that any name may be one. */
function declaredIn({ estate }: OpenedEstate, path: string): Set<string> | undefined {
  const workspace = estate.workspaces.find((each) => each.path === path);
  const module = workspace && valueOf(estate.rootModuleOf(workspace, 'terraform'));
  if (!module || module.broken.length > 0) return undefined;
  return new Set(
    configurationOf(module).flatMap(({ body }) => blocksOf(body, 'variable', 1).flatMap((each) => each.labels)),
  );
}

/** The variables that some `-var` and `-var-file` arguments set. The engine reports a file that cannot be read. */
function namesSetBy(words: readonly string[], directory: string): Set<string> {
  return new Set(
    words.flatMap((word) => {
      if (word.startsWith('-var=')) return word.split('=')[1] ?? [];
      const path = resolve(directory, word.slice('-var-file='.length));
      if (!fs.existsSync(path) || isDirectory(path)) return [];
      const document = parseDocument(path, new TextDecoder().decode(fs.readFileSync(path)));
      return isParsed(document) ? document.body.attributes.map(({ name }) => name) : [];
    }),
  );
}

/**
 * Unknown, with whole sentences that name them, while the user has not supplied the values that cannot be read or
 * trusted. `given` are the user's own `-var=` and `-var-file=` arguments.
 */
export function runInputsOf(
  opened: OpenedEstate,
  deployment: Deployment,
  workspace: HcpWorkspace,
  given: readonly string[] = [],
): Fact<RunInputs> {
  const { env: shell } = opened.invocation;
  const all = variablesInRuns(workspace);
  if (all.kind !== 'found') return unknown(`Its variables in HCP could not be read: ${all.reason}.`);
  const declared = declaredIn(opened, deployment.workspace);
  const isDeclared = (name: string): boolean => declared?.has(name) ?? /^[\w-]+$/.test(name);
  const directory = resolve(opened.snapshot.root, deployment.workspace);
  const own = [
    ...deployment.varFiles.map((file) => `-var-file=${file}`),
    ...deployment.variables.map((each) => `-var=${each}`),
  ];
  const [byUser, byDeployment] = [namesSetBy(given, directory), namesSetBy(own, directory)];
  const layers = { ordinary: { file: '', settings: [] as string[] }, priority: { file: '', settings: [] as string[] } };
  const env: NodeJS.ProcessEnv = {};
  for (const [name, value] of runVariablesOf(workspace)) env[name] = env[`TF_VAR_${name}`] = value;
  const lacking = { terraform: [] as string[], env: [] as string[], untrusted: [] as string[] };
  const fromShell: string[] = [];

  const inputs = all.value.filter(({ category, key }) => category === 'terraform' && isDeclared(key));
  for (const { key, value, hcl, priority } of inputs) {
    const [layer, local] = [layers[priority ? 'priority' : 'ordinary'], shell[`TF_VAR_${key}`]];
    if (value === undefined) {
      // A file of the estate does not stand in for a priority value, which beats it in HCP too.
      const isGiven = byUser.has(key) || (byDeployment.has(key) && (!priority || deployment.origin === CONFIG_FILE));
      if (local === undefined && !isGiven) lacking.terraform.push(key);
      else if (!isGiven) layer.settings.push(`${key}=${local ?? ''}`);
    } else if (local !== undefined && !priority) {
      layer.settings.push(`${key}=${local}`);
      fromShell.push(`TF_VAR_${key}`);
    } else if (hcl && !parseLoneExpression(value).ok) {
      return unknown(
        `The variable ${key} of ${nameOfHcpWorkspace(workspace)} is marked as HCL, and is not one expression. Correct it in HCP.`,
      );
    } else layer.file += `${key} = ${hcl ? `(\n${value}\n)` : quote(value)}\n`;
  }

  for (const { key, value } of all.value.filter(({ category }) => category === 'env')) {
    const input = /^TF_VAR_(.*)/s.exec(key)?.[1];
    if (input !== undefined) {
      const isBeaten = inputs.some((each) => each.key === input) || byUser.has(input) || byDeployment.has(input);
      if (!isDeclared(input) || isBeaten) continue;
      if (shell[key] === undefined && value === undefined) lacking.terraform.push(input);
      else if (shell[key] === undefined) env[key] = value;
      else if (value !== undefined) fromShell.push(key);
    } else if (FOR_THE_RUNNER.test(key)) {
      if (PLAN_ARGUMENTS.includes(key) && (value ?? shell[key]) === undefined) lacking.env.push(key);
    } else if (value !== undefined && HARMLESS.test(key) && /^[\w-]*$/.test(value)) env[key] = value;
    else if (shell[key] === undefined) lacking[value === undefined ? 'env' : 'untrusted'].push(key);
    else if (value !== undefined && value !== shell[key]) fromShell.push(key);
    if (shell[key] === '' && input === undefined) env[key] ??= undefined;
  }

  const missing = whatIsLacking(lacking);
  if (missing !== '') return unknown(missing);
  const { others, variables: settings } = extraArgumentsOf(workspace, shell);
  const isDynamic = ({ category, key }: HcpVariable): boolean => category === 'env' && DYNAMIC_CREDENTIALS.test(key);
  const notes = [
    fromShell.length > 0 && `This shell's ${listOf(fromShell, Infinity)} took the place of HCP's.`,
    others.length > 0 && `HCP's runs also get ${listOf(others)} from TF_CLI_ARGS, and these plans did not.`,
    all.value.some(isDynamic) && "HCP's runs get dynamic credentials. These plans used this shell's.",
  ].filter((note) => note !== false);
  const secrets = [
    ...all.value.flatMap(({ value }) => value ?? []),
    ...all.value
      .flatMap(({ value = '', hcl }) => (hcl ? (value.match(STRING) ?? []) : []))
      .map((each) => each.slice(1, -1)),
    ...settings.map((setting) => setting.replace(/^[^=]*=/, '')),
    ...all.value.flatMap(({ key, sensitive }) => (sensitive ? (shell[key] ?? shell[`TF_VAR_${key}`] ?? []) : [])),
  ];
  return found({ ...layers, env, secrets, notes });
}

function whatIsLacking({ terraform, env, untrusted }: Record<'terraform' | 'env' | 'untrusted', string[]>): string {
  const named = (noun: string, names: readonly string[]): string =>
    `${noun}${names.length === 1 ? '' : 's'} ${listOf(names, Infinity)}`;
  return [
    terraform.length > 0 &&
      `HCP does not give out the sensitive ${named('variable', terraform)}. Supply each as TF_VAR_NAME, or in a -var-file.`,
    env.length > 0 && `HCP does not give out the sensitive environment ${named('variable', env)}.`,
    untrusted.length > 0 &&
      `HCP's runs get the environment ${named('variable', untrusted)}, which could start a program here or redirect credentials, so it is not passed on.`,
    env.length + untrusted.length > 0 && 'Set each in this shell, or set it empty if the plan can do without it.',
  ]
    .filter(Boolean)
    .join(' ');
}
