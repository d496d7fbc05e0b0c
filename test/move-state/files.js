// Plans the file changes of a move in process, with HCP's workspaces given as data.
import assert from 'node:assert/strict';
import { applyPlan } from '#src/app/migration.js';
import { planMove } from '#src/app/move-state/plan.js';
import { deploymentsOf } from '#src/estate/deployments/discover.js';
import { FactStore } from '#src/plan/facts.js';
import { parseDestination } from '#src/steps/move-state/destination.js';
import { open } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';

export const S3 =
  'backend "s3" {\n  bucket = "states"\n  key = "{workspace}.tfstate"\n  region = "eu-west-1"\n  use_lockfile = true\n}\n';
export const S3_BY_PATH = S3.replace('{workspace}', '{path}');

const settings = (line) =>
  `{\n    hostname     = "tfe.example.com"\n    organization = "acme"\n    workspaces {\n      ${line}\n    }\n  }\n}\n`;
export const named = (name) => `terraform {\n  cloud ${settings(`name = "${name}"`)}`;
export const tagged = (tag) => `terraform {\n  cloud ${settings(`tags = ["${tag}"]`)}`;
export const prefixed = (prefix) => `terraform {\n  backend "remote" ${settings(`prefix = "${prefix}"`)}`;

const found = (value) => ({ kind: 'found', value });
const LISTS = ['queuedRuns', 'policies', 'runTasks', 'inboundTriggers', 'outboundTriggers', 'consumers'];

/** `variables` maps keys to values, or to the other fields of a variable. */
function hcpWorkspace(name, { variables = {}, ...fields }) {
  const usual = { category: 'terraform', hcl: false, sensitive: false, priority: false, overrides: [] };
  const listed = Object.entries(variables).map(([key, given]) => ({
    key,
    ...usual,
    ...(typeof given === 'string' ? { value: given } : given),
  }));
  return {
    ...{ host: 'tfe.example.com', organization: 'acme', name, id: `ws-${name}`, terraformWorkspace: name },
    ...{ executionMode: 'remote', terraformVersion: '1.5.7', workingDirectory: '.', project: found('Default') },
    ...fields,
    ...Object.fromEntries(LISTS.map((key) => [key, fields[key]?.kind ? fields[key] : found(fields[key] ?? [])])),
    variables: variables.kind ? variables : found(listed),
  };
}

/** `hosted` maps each directory to its HCP workspaces by name. `cli` is the CLI workspace that selects one. */
export async function planIn(sandbox, hosted = {}, { to = S3, toFile = 'to.tf', only, encrypts, ...choices } = {}) {
  const opened = await open(sandbox, choices);
  const states = deploymentsOf(opened.estate, opened.settings).flatMap((deployment, at, all) => {
    const own = Object.entries(hosted[deployment.workspace] ?? {});
    if (own.length === 0) return [{ deployment }];
    if (all.findIndex(({ workspace }) => workspace === deployment.workspace) < at) return [];
    return own.map(([name, fields]) => ({
      deployment: { ...deployment, cliWorkspace: fields.cli ?? (own.length > 1 ? name : 'default') },
      hcp: hcpWorkspace(name, fields),
    }));
  });
  const selects = only && ((path) => only.includes(path));
  const move = await planMove(opened, new FactStore(), {
    destination: parseDestination(toFile, to),
    states,
    selects,
    encrypts,
  });
  const { plan } = move;
  return {
    ...move,
    sandbox,
    text: (file) => plan.overlay.read(file).value?.text,
    changed: plan.changes.map(({ file }) => file),
    blocked: plan.workspaces.filter(({ status }) => status === 'blocked').map(({ path }) => path),
    said: (id) => plan.findings.filter(({ rule }) => rule.id === id).map(({ message }) => message),
    blockers: plan.findings
      .filter(({ blocks }) => blocks)
      .map(({ message }) => message)
      .join('\n'),
  };
}

export async function planned(files, hosted, options) {
  return planIn(await Sandbox.create(files), hosted, options);
}

const identity = ({ workspace, cliWorkspace, backendConfig, varFiles, doubt }) =>
  JSON.stringify([workspace, cliWorkspace, backendConfig, varFiles, doubt]);

/** Writes the plan, and checks that discovery finds the planned deployments and that nothing is left to do. */
export async function written({ sandbox, plan, moves, blockers }, to = S3) {
  assert.equal(blockers, '');
  await applyPlan('move-state', plan);
  const { estate, settings: after } = await open(sandbox);
  const only = moves.map(({ deployment }) => deployment.workspace);
  const seen = deploymentsOf(estate, after).filter(({ workspace }) => only.includes(workspace));
  assert.deepEqual(seen.map(identity).sort(), moves.map((move) => identity(move.after)).sort());
  const again = await planIn(sandbox, {}, { to, only });
  assert.deepEqual([again.changed, again.moves, again.arrived], [[], [], [...new Set(only)]]);
}
