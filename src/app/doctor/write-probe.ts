// Has tofu write, lock, read and remove a scratch state in each store. `verify` shows only that tofu can read and plan.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { join, resolve } from 'node:path';
import { backendType, missingLock, type ScratchState } from '../../core/backends.js';
import { groupsOf, sortedUnique, uniqueBy } from '../../core/collections.js';
import { backendKeyOf, DEFAULT_CLI_WORKSPACE, isSecretSetting, type Deployment } from '../../core/deployment.js';
import { found } from '../../core/fact.js';
import type { Progress } from '../../core/progress.js';
import { engineMessage, secretsAmong } from '../../engine/engine-message.js';
import { uninterrupted, wasInterrupted } from '../../engine/interrupts.js';
import { cleanEnvironment, requireEngine } from '../../engine/programs.js';
import { createScratch, removeScratch } from '../../engine/runner.js';
import type { ResolvedBackend } from '../../engine/session.js';
import { runSubprocess, type ProcessResult } from '../../engine/subprocess.js';
import { deploymentsOf } from '../../estate/deployments/discover.js';
import { quote } from '../../hcl/quote.js';
import type { WriteProbe } from '../../report/doctor.js';
import { backendOnlyRequest } from '../deployments/backend-only.js';
import { getsEnvironmentFromTerragrunt, withEngines } from '../deployments/engines.js';
import { selectionOf, type OpenedEstate } from '../open-estate.js';

/** It is always the same, so that the next probe meets whatever a killed one left. */
const NAME = 'tofu-migrate-probe';
/** The engine can delete any CLI workspace but the default one. */
const CLI_WORKSPACE = 'scratch';
const COMMAND_SECONDS = 300;

interface StateStore {
  readonly workspace: string;
  readonly backend: ResolvedBackend;
  readonly scratch: ScratchState;
}

type ProbeOutcome = Pick<WriteProbe, 'result' | 'step' | 'reason' | 'detail' | 'left'>;
type Unprobed = Pick<WriteProbe, 'backend' | 'result' | 'reason' | 'detail'> & { readonly workspace: string };

function reasonToSkip(type: string): string {
  const { writeProbe } = backendType(type);
  return typeof writeProbe === 'string' ? writeProbe : 'tofu-migrate does not know this backend.';
}

/** Asks `init` for each backend's settings. That reads a real state, and neither writes nor locks it. */
async function findStores(opened: OpenedEstate, progress: Progress): Promise<(StateStore | Unprobed)[]> {
  const { estate, settings, invocation } = opened;
  const selected = selectionOf(settings);
  const workspaces = new Map(estate.workspaces.map((each) => [each.path, each]));
  const skipped: Unprobed[] = [];
  const asked: Deployment[] = [];
  for (const deployment of uniqueBy(deploymentsOf(estate, settings), backendKeyOf)) {
    const { workspace } = deployment;
    if (!selected(workspace)) continue;
    const unit = estate.unitAt(workspace);
    const backend = workspaces.get(workspace)?.backend ?? (unit ? 'unknown' : 'local');
    const skip = (reason: string): number => skipped.push({ workspace, backend, result: 'skipped', reason });
    if (backend === 'unknown') skip('Its files name no backend, or do not show which.');
    else if (typeof backendType(backend).writeProbe !== 'function') skip(reasonToSkip(backend));
    else if (unit && getsEnvironmentFromTerragrunt(unit, invocation.env)) {
      skip('Terragrunt gives the engine a role or variables, and the probe runs tofu without Terragrunt.');
    } else asked.push(deployment);
  }
  if (asked.length === 0) return skipped;

  await requireEngine('tofu', invocation);
  const stores = await withEngines(opened, progress, (runner) =>
    runner.each(
      asked,
      ({ workspace }) => `Reading the backend of ${workspace}`,
      async (deployment, open): Promise<StateStore | Unprobed> => {
        const { workspace } = deployment;
        const request = backendOnlyRequest(estate, workspace, { files: new Map(), encryption: true });
        const read = await open({ ...deployment, cliWorkspace: DEFAULT_CLI_WORKSPACE }, request, ({ backend }) =>
          Promise.resolve(found(backend)),
        );
        if (read.kind !== 'found') {
          const [backend, reason] = [workspaces.get(workspace)?.backend ?? '', 'Its backend could not be read.'];
          return { workspace, backend, result: 'unknown', reason, detail: read.reason };
        }
        const { type, config } = read.value;
        const { writeProbe } = backendType(type);
        return typeof writeProbe === 'function'
          ? { workspace, backend: read.value, scratch: writeProbe(config, NAME, CLI_WORKSPACE) }
          : { workspace, backend: type, result: 'skipped', reason: reasonToSkip(type) };
      },
    ),
  );
  return [...stores, ...skipped];
}

/** `directory` is where the real backend's relative paths start. */
function hclOf(name: string, value: unknown, directory: string): string {
  if (typeof value === 'string') {
    return quote(/(_files?|_bundle)$/.test(name) && /^[^~]/.test(value) ? resolve(directory, value) : value);
  }
  if (Array.isArray(value)) return `[${value.map((each) => hclOf(name, each, directory)).join(', ')}]`;
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  const items = Object.entries(value).map(([key, each]) => `${quote(key)} = ${hclOf(key, each, directory)}`);
  return `{ ${items.join(', ')} }`;
}

/** Runs tofu on a configuration that knows nothing but the scratch state, so no command can reach a real one. */
async function probeIn(directory: string, opened: OpenedEstate, store: StateStore): Promise<ProbeOutcome> {
  const { invocation, settings, snapshot } = opened;
  const { workspace, backend, scratch } = store;
  const cwd = join(snapshot.root, workspace);
  const config = Object.entries({ ...backend.config, ...scratch.settings }).filter(([, value]) => value !== null);
  const lines = config.map(([name, value]) => `${name} = ${hclOf(name, value, cwd)}\n`).join('');
  const mark = randomUUID();
  const text = `terraform {\nbackend "${backend.type}" {\n${lines}}\n}\noutput "mark" {\nvalue = "${mark}"\n}\n`;
  fs.writeFileSync(join(directory, 'main.tf'), text, { mode: 0o600 });

  const env = { ...cleanEnvironment(invocation.env), TF_ENCRYPTION: undefined };
  const secrets = [
    ...secretsAmong(Object.entries<string | undefined>(env).map(([name, value = '']) => `${name}=${value}`)),
    ...config.flatMap(([name, value]) => (typeof value === 'string' && isSecretSetting(`${name}=`) ? value : [])),
  ];
  const runs: ProcessResult[] = [];
  // Ctrl-C does not reach these: each is short, and must end by itself to release its lock.
  const tofu = async (command: string, ...args: string[]): Promise<ProcessResult> => {
    const ran = await runSubprocess({
      program: invocation.programs.tofu,
      // A version manager chooses the release by the directory in which it is started.
      cwd: fs.existsSync(cwd) ? cwd : snapshot.root,
      args: [`-chdir=${directory}`, ...command.split(' '), '-no-color', ...args],
      env,
      signal: AbortSignal.timeout(Math.min(settings.timeout ?? COMMAND_SECONDS, COMMAND_SECONDS) * 1000),
      neverKill: /new|apply|delete/.test(command),
      outputDirectory: directory,
    });
    runs.push(ran);
    return ran;
  };
  const failure = (step: WriteProbe['step'], ran: ProcessResult): ProbeOutcome => {
    return { result: 'failed', step, detail: engineMessage({ ...ran, secrets }) };
  };
  const isListed = ({ stdout }: ProcessResult): boolean => stdout.split(/\s+/).includes(CLI_WORKSPACE);
  const taken: ProbeOutcome = {
    result: 'refused',
    reason: `${scratch.address} exists or is locked, and was left alone. Unless another probe is running, an earlier one left it: delete it and its lock.`,
  };

  const init = await tofu('init', '-input=false');
  const before = init.ok ? await tofu('workspace list') : init;
  if (!before.ok) return failure('init', before);
  if (isListed(before)) return taken;
  if (wasInterrupted()) return { result: 'interrupted' };

  const created = await tofu('workspace new', CLI_WORKSPACE);
  if (!created.ok && /already exists|failed to lock[^]*Lock Info/i.test(created.stderr)) return taken;
  const writeAndRead = async (): Promise<ProbeOutcome> => {
    const stepOf = ({ stderr }: ProcessResult): WriteProbe['step'] => (NOT_LOCKED.test(stderr) ? 'lock' : 'write');
    if (!created.ok) return failure(stepOf(created), created);
    if (wasInterrupted()) return { result: 'interrupted' };
    // `workspace new` has selected it, and this makes sure: the default state must never be written.
    const selected = fs.readFileSync(join(directory, '.terraform', 'environment'), 'utf8').trim();
    if (selected !== CLI_WORKSPACE) return failure('write', created);
    const applied = await tofu('apply', '-input=false', '-auto-approve');
    if (!applied.ok) return failure(stepOf(applied), applied);
    const read = await tofu('output', '-raw', 'mark');
    if (!read.ok) return failure('read', read);
    if (read.stdout.trim() === mark) return { result: 'passed' };
    return { result: 'failed', step: 'read', reason: 'The store did not give back what was written.' };
  };
  const outcome = await writeAndRead();

  fs.rmSync(join(directory, '.terraform', 'environment'), { force: true });
  const removed = await tofu('workspace delete', '-force', CLI_WORKSPACE);
  const after = await tofu('workspace list');
  const unreleased = runs.find(({ stderr }) => NOT_RELEASED.test(stderr));
  const left = [...(after.ok && !isListed(after) ? [] : [scratch.address]), ...(unreleased ? scratch.locks : [])];
  if (left.length === 0) return outcome;
  if (outcome.result === 'failed') return { ...outcome, left };
  return { ...(unreleased ? failure('unlock', unreleased) : failure('remove', removed.ok ? after : removed)), left };
}

const NOT_LOCKED = /Error acquiring the state lock|failed to lock/i;
const NOT_RELEASED = /Error releasing the state lock|error unlocking|failed to unlock/i;

async function probe(opened: OpenedEstate, store: StateStore): Promise<ProbeOutcome> {
  const directory = createScratch();
  try {
    return await probeIn(directory, opened, store);
  } finally {
    removeScratch(directory);
  }
}

/** Backends that differ only in where they put a state in the store are probed once. */
function storeKeyOf({ backend: { type, config }, scratch }: StateStore): string {
  return JSON.stringify([type, Object.entries(config).filter(([name]) => !(name in scratch.settings))]);
}

/** Call it with interrupts held, so that the user learns what is left. */
export async function probeWrites(opened: OpenedEstate, dryRun: boolean, progress: Progress): Promise<WriteProbe[]> {
  const all = await findStores(opened, progress);
  const workspacesOf = (members: readonly { workspace: string }[]): string[] =>
    sortedUnique(members.map(({ workspace }) => workspace));
  const probes: WriteProbe[] = [];
  const stores = all.filter((each) => 'scratch' in each);
  // One at a time, since two sets of settings may lead to the same scratch state.
  for (const same of groupsOf(stores, storeKeyOf)) {
    const [store] = same;
    const { backend, scratch } = store;
    progress({ message: `Probing ${scratch.address}` });
    const outcome: ProbeOutcome =
      dryRun || wasInterrupted()
        ? { result: dryRun ? 'planned' : 'interrupted' }
        : await uninterrupted(() => probe(opened, store));
    const locks = missingLock(backend, opened.invocation.env) === undefined;
    probes.push({ backend: backend.type, workspaces: workspacesOf(same), scratch: scratch.address, locks, ...outcome });
  }
  const others = all.filter((each) => 'result' in each);
  for (const same of groupsOf(others, ({ backend, reason, detail }) => JSON.stringify([backend, reason, detail]))) {
    const [{ backend, result, reason, detail }] = same;
    probes.push({ backend, workspaces: workspacesOf(same), result, reason, detail });
  }
  return probes;
}
