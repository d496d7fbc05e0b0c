// Runs one plan, and collects what it would do and what `init` installed.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { join, resolve } from 'node:path';
import { OPENTOFU_REGISTRY, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { found, unknown, valueOf, type Fact } from '../../core/fact.js';
import { variableArguments, type Engine } from '../driver.js';
import { engineMessage, valuesIn } from '../engine-message.js';
import { moduleManifestIn } from '../module-manifest.js';
import { lockedProvidersIn } from '../providers.js';
import { ifApplied, pullOutline } from '../pulled-state.js';
import type { Session } from '../session.js';
import type { PlanArguments } from './arguments.js';
import { readSavedPlan } from './saved-plan.js';
import { planSchema, priorResourcesOf, summarize, type PlanJson, type PlanSummary } from './summary.js';

/** All that one engine shows of a deployment. */
export interface Observation extends PlanSummary, Installed {
  /** Undefined when none is stored. */
  readonly state: { readonly lineage: string; readonly serial: number; readonly isEmpty: boolean } | undefined;
}

/** Without `needsDataSources`, a plan that changes nothing may be observed without them. */
export async function observe(
  session: Session,
  args: PlanArguments,
  needsDataSources = false,
): Promise<Fact<Observation>> {
  const { forBoth, forTofu, targets, excludes } = args;
  const { engine, deployment, directory, scratch } = session;
  const file = join(scratch, 'plan');
  // Taking a lock is a write, and would hold up whoever is really applying.
  const own = ['plan', '-input=false', '-no-color', '-lock=false', `-out=${file}`, ...variableArguments(deployment)];
  const planned = await session.run([...own, ...forBoth, ...(engine === 'tofu' ? forTofu : [])]);
  if (!planned.ok) {
    const secrets = [...(planned.secrets ?? []), ...(await valuesInFailedPlan(session, file))];
    return unknown(`${engine} plan failed:\n${engineMessage({ ...planned, secrets })}`);
  }
  const flaw = session.flawIn(planned);
  if (flaw !== undefined) return unknown(flaw);

  const saved = await readSavedPlan(file, planned.stdout);
  // -target and -exclude are matched against the prior state too, which only `show` gives.
  let plan = targets.length + excludes.length === 0 && !needsDataSources ? saved.unchanged : undefined;
  if (!plan) {
    const shown = await session.run(['show', '-json', file]);
    if (!shown.ok) return unknown(`${engine} show failed:\n${engineMessage(shown)}`);
    plan = planIn(shown.stdout);
  }
  if (!plan) return unknown(`${engine} show printed no plan in a format that we know.`);
  if (plan.errored) return unknown(`${engine} could not finish its plan.`);

  const state =
    saved.state && hasStoredResource(plan) ? found({ ...saved.state, isEmpty: false }) : await stateOf(session);
  if (state.kind === 'unknown') return state;
  return found({
    ...summarize(plan, (text) => session.unmask(text)),
    ...installedIn(directory, engine),
    state: valueOf(state),
  });
}

function hasStoredResource({ resource_changes: changes }: PlanJson): boolean {
  return (changes ?? []).some(
    ({ mode, change }) => mode === 'managed' && !change.importing && change.actions.join() !== 'create',
  );
}

async function stateOf(session: Session): Promise<Fact<NonNullable<Observation['state']>>> {
  const pulled = ifApplied(await pullOutline(session));
  if (pulled.kind !== 'found') return pulled;
  const { lineage, serial, resources, outputs } = pulled.value;
  return found({ lineage, serial, isEmpty: resources.length === 0 && Object.keys(outputs).length === 0 });
}

/** A plan that fails is saved too, with its variables and all that it had read of its own state and of remote ones. */
async function valuesInFailedPlan(session: Session, file: string): Promise<string[]> {
  if (!fs.existsSync(file)) return [];
  const plan = planIn((await session.run(['show', '-json', file])).stdout);
  if (!plan) return [];
  return valuesIn([
    plan.variables,
    plan.prior_state?.values?.outputs,
    priorResourcesOf(plan).map(({ values }) => values),
  ]);
}

/** The engines' numbers have any length, and two long ones could round to the same one of ours. */
function withLongIntegersQuoted(json: string): string {
  if (!/[:,[]-?\d{16}/.test(json)) return json;
  let inString = false;
  return json.replace(/\\.|"|-?\d[\d.e+-]*/gi, (token) => {
    if (token === '"') inString = !inString;
    return !inString && /^-?\d{16,}$/.test(token) ? `"${token}"` : token;
  });
}

function planIn(output: string): PlanJson | undefined {
  try {
    return planSchema.parse(
      JSON.parse(withLongIntegersQuoted(output.slice(output.search(/^\{/m), output.lastIndexOf('}') + 1))),
    );
  } catch {
    // The parser's message would quote the plan.
    return undefined;
  }
}

export interface InstalledModule {
  readonly version: string | undefined;
  /** Of its configuration files, since a git source has no version to compare with a registry's. */
  readonly digest: string;
}

export interface Installed {
  /** Versions by address, without the host for the two public registries. */
  readonly providers: ReadonlyMap<string, string>;
  /** The modules that were downloaded, and those inside them, by the address of the call. */
  readonly modules: ReadonlyMap<string, InstalledModule>;
}

function textAt(path: string): string | undefined {
  return fs.existsSync(path) ? new TextDecoder().decode(fs.readFileSync(path)) : undefined;
}

function providersIn(directory: string, engine: Engine): Map<string, string> {
  const own = engine === 'tofu' ? OPENTOFU_REGISTRY : TERRAFORM_REGISTRY;
  const providers = new Map<string, string>();
  for (const locked of lockedProvidersIn(directory)) {
    const [host = '', ...rest] = locked.address.split('/');
    const address = [...(host === OPENTOFU_REGISTRY || host === TERRAFORM_REGISTRY ? [] : [host]), ...rest].join('/');
    // Once a state names the other registry, the engine installs from both, and runs its own.
    if (host === own || !providers.has(address)) providers.set(address, locked.version);
  }
  return providers;
}

function digestOf(directory: string): string {
  const hash = createHash('sha256');
  for (const name of fs.readdirSync(directory).sort()) {
    const text = /^[^.].*\.(tf|tofu)(\.json)?$/.test(name) ? textAt(join(directory, name)) : undefined;
    if (text !== undefined) hash.update(`${name}\0${text.replaceAll('\r\n', '\n')}\0`);
  }
  return hash.digest('hex');
}

export function installedIn(directory: string, engine: Engine): Installed {
  const downloads = join(directory, '.terraform', 'modules');
  const modules = moduleManifestIn(directory).flatMap(({ Key, Dir, Version }) => {
    const path = resolve(directory, Dir);
    if (!path.startsWith(downloads) || !fs.existsSync(path)) return [];
    return [[`module.${Key.replaceAll('.', '.module.')}`, { version: Version, digest: digestOf(path) }] as const];
  });
  return { providers: providersIn(directory, engine), modules: new Map(modules) };
}
