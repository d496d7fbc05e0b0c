// Records what each proof depended on, and keeps a proof for as long as all of that is the same.
import fs from 'node:fs';
import { resolve } from 'node:path';
import { z } from 'zod';
import { compareText, remember, sortedUnique } from '../../core/collections.js';
import { DEFAULT_CLI_WORKSPACE, nameOfDeployment, stateKeyOf, type Deployment } from '../../core/deployment.js';
import { codeOf, ExplainedError, messageOf } from '../../core/errors.js';
import { found, unknown, valueOf, type Fact } from '../../core/fact.js';
import { parseJsonAs } from '../../core/json.js';
import { ownVersion } from '../../core/own-version.js';
import { listOf } from '../../core/prose.js';
import { maskSecrets } from '../../core/secrets.js';
import { parsePlanArguments, type PlanArguments } from '../../engine/plans/arguments.js';
import type { Observation } from '../../engine/plans/observe.js';
import type { Replacements } from '../../engine/private-copy.js';
import { cleanEnvironment, installationsOf, installedVersion } from '../../engine/programs.js';
import { ifApplied, pullOutline } from '../../engine/pulled-state.js';
import type { OpenSession } from '../../engine/runner.js';
import type { Session } from '../../engine/session.js';
import { isKnown } from '../../estate/backend.js';
import { deploymentsOf } from '../../estate/deployments/discover.js';
import { addressReadBy, stateLocationsOf } from '../../estate/deployments/graph.js';
import { LOCK_FILE, lockFileOf } from '../../estate/workspace.js';
import type { DeploymentResult } from '../../plan/result.js';
import { noticeOnce } from '../../ui/terminal.js';
import { backendOnlyRequest } from '../deployments/backend-only.js';
import { deploymentResult } from '../deployments/inventory.js';
import type { OpenedEstate } from '../open-estate.js';
import type { Comparison } from './comparison.js';
import { FileDigests } from './file-digests.js';
import { NamedFiles } from './named-files.js';
import { checkLocked, PlanInputs, Unpinned } from './plan-inputs.js';
import { idOf, VerifyRecord, type Digests, type Proof, type ProofInputs } from './record.js';
import type { PlanListener } from './verify-deployment.js';

/** These count only where the configuration asks for them. Every other variable may configure a provider. */
const INCIDENTAL = new RegExp(
  `^(${[
    'TF_VAR_.*',
    // The shell and the terminal. The programs that PATH leads to are compared themselves.
    '_|PATH|SHLVL|PS[0-4]|COLUMNS|LINES|LS_COLORS|(NO|FORCE)_COLOR|COLORTERM|TERM(_.*)?|TMUX(_.*)?|STY|WINDOW(ID)?|DISPLAY',
    'SSH_(AUTH_SOCK|AGENT_PID|CLIENT|CONNECTION|TTY)|GPG_TTY|XDG_SESSION_.*|DBUS_.*|SECURITYSESSIONID|SESSIONNAME',
    '(ITERM|KITTY|WEZTERM|ALACRITTY|KONSOLE|GNOME_TERMINAL|WT|VSCODE|DIRENV|STARSHIP|ATUIN)_.*',
    // What a CI system numbers anew when a job is tried again.
    'GITHUB_(RUN_.*|ACTION|OUTPUT|ENV|PATH|STATE|STEP_SUMMARY)|CI_JOB_(ID|URL|STARTED_AT|TOKEN)|BUILD_(ID|NUMBER|URL|TAG)',
    // Credentials that expire. Renewing them is what most resumed runs are for.
    'AWS_((SESSION|SECURITY)_TOKEN|(SESSION|CREDENTIAL)_EXPIRATION)|GOOGLE_OAUTH_ACCESS_TOKEN|ARM_OIDC_TOKEN|VAULT_TOKEN',
  ].join('|')})$`,
  'i',
);
const AWS_KEY = /^AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY)$/;

/** In the order in which they are compared. */
const CHANGES: Readonly<Record<keyof Digests, string>> = {
  state: 'Its state was written',
  programs: 'An engine, Terragrunt or tofu-migrate changed',
  arguments: 'Its arguments changed',
  files: 'Its files changed',
  environment: 'The environment changed',
  otherStates: 'A state that it reads changed',
};

interface StateVersion {
  readonly lineage: string;
  readonly serial: number;
}

/** What the digests are made from, beside what is the same for the whole run. */
interface Evidence {
  readonly inputs: ProofInputs;
  readonly state: StateVersion;
  readonly sides: readonly Replacements[];
  /** The digests of the outputs of `inputs.reads`. */
  readonly outputs: readonly (string | undefined)[];
}

const outputsSchema = z.record(
  z.string(),
  z.object({ value: z.unknown() }).transform(({ value }) => value),
);

async function versionIn(session: Session): Promise<Fact<StateVersion>> {
  const pulled = ifApplied(await pullOutline(session));
  return pulled.kind === 'found' ? found({ lineage: pulled.value.lineage, serial: pulled.value.serial }) : pulled;
}

type Prove = (listener?: PlanListener) => Promise<DeploymentResult>;

/** A fault in telling what a plan read never fails the plan. It only keeps the proof from being kept. */
function obstacleIn(error: unknown): string {
  if (error instanceof Unpinned) return maskSecrets(error.message);
  if (codeOf(error) === undefined) throw error;
  return `one of its files cannot be read (${codeOf(error)})`;
}

/** Undefined where nothing can be recorded, as in a read-only checkout. */
export function openProofs(opened: OpenedEstate, comparison: Comparison, resume: boolean): Proofs | undefined {
  try {
    return new Proofs(opened, comparison, resume, new VerifyRecord(opened.snapshot.root, opened.invocation.env));
  } catch (error) {
    cannotRecord(error);
    return undefined;
  }
}

function cannotRecord(error: unknown): void {
  if (codeOf(error) === undefined && !(error instanceof ExplainedError)) throw error;
  noticeOnce(`Results cannot be recorded, so --resume will not keep them: ${messageOf(error)}`);
}

export class Proofs {
  private readonly root: string;
  private readonly args: PlanArguments;
  private readonly files: FileDigests;
  private readonly namedFiles: NamedFiles;
  private readonly documents: ConstructorParameters<typeof PlanInputs>[2] = new Map();
  private readonly states = new Map<string, Promise<Fact<StateVersion>>>();
  private readonly outputs = new Map<string, Promise<Fact<string>>>();
  private readonly versions = new Map<string, Promise<string | undefined>>();
  private locations: ReturnType<typeof stateLocationsOf> | undefined;
  private listed: readonly Deployment[] = [];

  constructor(
    private readonly opened: OpenedEstate,
    private readonly comparison: Comparison,
    readonly resume: boolean,
    private readonly record: VerifyRecord,
  ) {
    this.root = opened.snapshot.root;
    this.args = parsePlanArguments(comparison.engineArguments ?? []);
    this.files = new FileDigests(this.root, record.openedAt);
    this.namedFiles = new NamedFiles(opened, this.args, this.files);
  }

  /** Listing the CLI workspaces has just reached the default state, so reading it now saves a second `init`. */
  readonly onListed = async (session: Session): Promise<void> => {
    const { workspace } = session.deployment;
    if (!this.resume && !this.opened.estate.workspaces.some(({ dependsOn }) => dependsOn?.includes(workspace))) return;
    const state = await versionIn(session);
    if (state.kind === 'found') this.states.set(stateKeyOf(session.deployment), Promise.resolve(state));
  };

  /** The recorded result if it still holds, or else that of `prove`. `listed` are all the deployments of the run. */
  async resultOf(
    deployment: Deployment,
    listed: readonly Deployment[],
    open: OpenSession,
    prove: Prove,
  ): Promise<DeploymentResult> {
    this.listed = listed;
    if (deployment.doubt) return prove();
    const kept = this.resume ? await this.keptResult(deployment, open) : undefined;
    if (typeof kept === 'object') return kept;
    // First, so that an earlier yes cannot outlive a no, even if the process is killed.
    this.writing(() => {
      this.record.discard(deployment);
    });
    return { ...(await this.proveAndRecord(deployment, open, prove)), repeated: kept };
  }

  /** A sentence says why the record does not hold. */
  private async keptResult(deployment: Deployment, open: OpenSession): Promise<DeploymentResult | string | undefined> {
    const entry = this.record.read(deployment);
    if (entry.kind !== 'found') return entry.kind === 'unknown' ? entry.reason : undefined;
    const { proof, provedAt } = entry.value;
    if (typeof proof === 'string') return proof;
    try {
      const change = await this.changeSince(proof, deployment, open);
      if (change !== undefined) return change;
    } catch (error) {
      return `Its proof cannot be checked, because ${obstacleIn(error)}.`;
    }
    const { claim, pending, notes } = proof;
    return { ...deploymentResult(deployment), result: 'identical', differences: [], notes, claim, pending, provedAt };
  }

  private async changeSince(proof: Proof, deployment: Deployment, open: OpenSession): Promise<string | undefined> {
    const { inputs } = proof;
    const state = await this.stateOf(deployment, open);
    const carried = inputs.laterEdits ? await this.comparison.laterEdits?.(deployment.workspace) : undefined;
    const sides = [...this.sidesOf(deployment), ...(carried?.kind === 'found' ? [carried.value.files] : [])];
    const outputs = [];
    for (const id of inputs.reads) {
      const producer = this.allLocations().find((each) => idOf(each.deployment) === id)?.deployment;
      outputs.push(producer && (await this.outputsOf(producer, open)));
    }
    const now = await this.digestsOf(deployment, { inputs, state, sides, outputs }, open);
    const part = (Object.keys(CHANGES) as (keyof Digests)[]).find((each) => now[each] !== proof.digests[each]);
    if (part === undefined) return undefined;
    const [before, after] = [proof.environment, this.environmentFor(inputs).map(([name]) => name)];
    const names = [...before, ...after].filter((name) => before.includes(name) !== after.includes(name));
    const detail = part === 'environment' && names.length > 0 ? `: ${listOf(names, 3)}` : '';
    return `${CHANGES[part]} since it was proved${detail}.`;
  }

  private async proveAndRecord(deployment: Deployment, open: OpenSession, prove: Prove): Promise<DeploymentResult> {
    const inputs = this.newInputs();
    const plans: { readonly seen: Observation; readonly engine: Session['engine']; readonly files: Replacements }[] =
      [];
    let obstacle: string | undefined;
    try {
      // Terragrunt does not say which outputs it has read, so their states are looked at before the plans.
      await this.dependencyStates(inputs.addUnits(deployment.workspace), open);
    } catch (error) {
      obstacle = obstacleIn(error);
    }
    const inspect = (work: () => void): void => {
      try {
        if (obstacle === undefined) work();
      } catch (error) {
        obstacle = obstacleIn(error);
      }
    };
    const result = await prove({
      onInitialised: (session) => {
        inspect(() => {
          inputs.addModules(session);
        });
        return obstacle === undefined && inputs.readsStates;
      },
      onPlanned: (session, seen, files) => {
        plans.push({ seen, files, engine: session.engine });
        inspect(() => {
          checkLocked(session, seen, this.lockText(deployment, files));
        });
      },
    });
    if (result.result !== 'identical') return result;

    let proof: Proof | string;
    try {
      if (obstacle !== undefined) throw new Unpinned(obstacle);
      const [state, sides] = [plans.at(-1)?.seen.state, this.sidesOf(deployment)];
      if (!state) throw new Unpinned('its plans do not run on this machine');
      for (const { seen, engine } of plans) {
        if (seen.engineVersion !== (await this.versionOf(engine)))
          throw new Unpinned(`its ${engine} is not the release that runs in the estate's root`);
      }
      const carried = plans.find(({ files }) => !sides.includes(files))?.files;
      const reads = this.statesReadBy(
        deployment,
        plans.map(({ seen }) => seen),
      );
      const recorded = {
        paths: this.namedFiles.pathsOf(deployment, inputs),
        variables: sortedUnique(inputs.variables),
        reads: [...reads.keys()],
        laterEdits: carried !== undefined,
      };
      const evidence = {
        inputs: recorded,
        state,
        sides: carried ? [...sides, carried] : sides,
        outputs: [...reads.values()],
      };
      const { claim, pending, notes } = result;
      const environment = this.environmentFor(recorded).map(([name]) => name);
      proof = {
        claim,
        pending,
        notes,
        environment,
        inputs: recorded,
        digests: await this.digestsOf(deployment, evidence, open),
      };
    } catch (error) {
      proof = `Its proof could not be kept, because ${obstacleIn(error)}.`;
    }
    this.writing(() => {
      this.record.save(deployment, {
        deployment: nameOfDeployment(deployment),
        provedAt: new Date().toISOString(),
        proof,
      });
    });
    return result;
  }

  /** Each is keyed with the state's lineage too, which is random and is not recorded. */
  private async digestsOf(deployment: Deployment, evidence: Evidence, open: OpenSession): Promise<Digests> {
    const { inputs, state, sides, outputs } = evidence;
    const { tofuOnly = false, before = 'terraform' } = this.comparison;
    // A file that is new nearer to a unit changes what Terragrunt finds, and none of the recorded ones.
    const units = this.newInputs();
    const dependencies = await this.dependencyStates(units.addUnits(deployment.workspace), open);
    const listing = this.files.list([...inputs.paths.map((path) => units.absolute('.', path)), ...units.paths]);
    const engines = tofuOnly ? (['tofu'] as const) : (['tofu', before] as const);
    const programs = [...engines, ...(units.paths.size > 0 ? (['terragrunt'] as const) : [])];
    const digest = (...parts: unknown[]): string => this.record.digestOf([state.lineage, ...parts]);
    const { backendConfig, variables, openVariables, workspace, cliWorkspace, varFiles } = deployment;
    return {
      state: digest(state.serial, this.localStateOf(deployment)),
      programs: digest(
        ownVersion(),
        await Promise.all(engines.map((engine) => this.versionOf(engine))),
        programs.map((name) => this.identityOf(name)),
      ),
      arguments: digest(
        this.root,
        workspace,
        cliWorkspace,
        backendConfig,
        varFiles,
        variables,
        openVariables,
        this.args,
      ),
      files: digest(sides.map((side) => this.files.seenWith(listing, side))),
      environment: digest(this.environmentFor(inputs)),
      otherStates: digest(outputs, dependencies),
    };
  }

  /** By the id of the deployment that stores it, the digest of the outputs that the plans got from each state. */
  private statesReadBy({ workspace }: Deployment, plans: readonly Observation[]): Map<string, string> {
    const reads = new Map<string, string>();
    for (const { remoteStates } of plans) {
      for (const { address, outputs, ...read } of remoteStates) {
        const location = addressReadBy(workspace, read);
        const producer = this.allLocations().find((each) => String(each.address) === String(location))?.deployment;
        if (!producer || !isKnown(location) || outputs === undefined)
          throw new Unpinned(`${address} reads a state that is not known to be in this estate`);
        const digest = this.record.digestOf(outputs);
        if (remember(reads, idOf(producer), () => digest) !== digest)
          throw new Unpinned(`the outputs of ${address} were not the same each time`);
      }
    }
    return reads;
  }

  private async dependencyStates(units: readonly string[], open: OpenSession): Promise<unknown[]> {
    const states = [];
    for (const unit of units) {
      const [first] = this.allLocations().filter(({ deployment }) => deployment.workspace === unit);
      if (!first) throw new Unpinned(`the state of ${unit} is not known`);
      const deployment = { ...first.deployment, cliWorkspace: DEFAULT_CLI_WORKSPACE };
      const { lineage, serial } = await this.stateOf(deployment, open);
      states.push([unit, lineage, serial, this.localStateOf(deployment)]);
    }
    return states;
  }

  /** The digest of a state that is a file here. An edit by hand leaves its serial as it was. */
  private localStateOf(deployment: Deployment): string[] {
    const [type, path] = stateLocationsOf(this.opened.estate, [deployment])[0]?.address ?? [];
    if (type !== 'local' || path === undefined) return [];
    return [...this.files.list([resolve(this.root, path)]).entries.values()];
  }

  private stateOf(deployment: Deployment, open: OpenSession): Promise<StateVersion> {
    return this.ask(this.states, deployment, open, versionIn);
  }

  /** Their digest, as `terraform_remote_state` would give them. */
  private outputsOf(deployment: Deployment, open: OpenSession): Promise<string> {
    return this.ask(this.outputs, deployment, open, async (session) => {
      const { ok, stdout } = await session.run(['output', '-json']);
      const outputs = ok && parseJsonAs(outputsSchema, stdout.slice(stdout.search(/^\{/m)));
      return outputs ? found(this.record.digestOf(outputs)) : unknown('tofu output failed');
    });
  }

  /** One `init` without providers or modules, and no plan. Each state is asked once in a run. */
  private async ask<T>(
    answers: Map<string, Promise<Fact<T>>>,
    deployment: Deployment,
    open: OpenSession,
    question: (session: Session) => Promise<Fact<T>>,
  ): Promise<T> {
    const answer = await remember(answers, stateKeyOf(deployment), () => {
      const { estate, files } = this.comparison.newRevisionOf(deployment.workspace);
      const request = backendOnlyRequest(estate, deployment.workspace, { files, encryption: true });
      return open(deployment, { ...request, variableArguments: this.args.variables }, question);
    });
    if (answer.kind !== 'found') throw new Unpinned(`the state of ${nameOfDeployment(deployment)} could not be read`);
    return answer.value;
  }

  private allLocations(): ReturnType<typeof stateLocationsOf> {
    const { estate, settings } = this.opened;
    return (this.locations ??= stateLocationsOf(estate, [...this.listed, ...deploymentsOf(estate, settings)]));
  }

  private sidesOf({ workspace }: Deployment): Replacements[] {
    const { tofuOnly, oldFiles } = this.comparison;
    return [this.comparison.newRevisionOf(workspace).files, ...(tofuOnly ? [] : [oldFiles])];
  }

  private lockText({ workspace }: Deployment, files: Replacements): string {
    const { tree, workspaces } = this.opened.estate;
    const own = workspaces.find(({ path }) => path === workspace);
    const path = tree.realPath(own ? lockFileOf(own) : LOCK_FILE);
    return (files.has(path) ? new TextDecoder().decode(files.get(path)?.bytes) : valueOf(tree.read(path))?.text) ?? '';
  }

  private environmentFor({ variables }: ProofInputs): [string, string | undefined][] {
    const env = cleanEnvironment(this.opened.invocation.env);
    const asked = new Set(variables.map((name) => name.toUpperCase()));
    const isIncidental = (name: string): boolean =>
      INCIDENTAL.test(name) || (AWS_KEY.test(name) && Boolean(env.AWS_SESSION_TOKEN));
    return Object.entries(env)
      .filter(([name]) => asked.has(name.toUpperCase()) || !isIncidental(name))
      .sort(([a], [b]) => compareText(a, b));
  }

  private versionOf(engine: Session['engine']): Promise<string | undefined> {
    const { programs, env } = this.opened.invocation;
    return remember(this.versions, engine, () =>
      installedVersion(engine, programs[engine], env, this.root).then(valueOf),
    );
  }

  /** Some builds of Terragrunt call themselves "latest", so a program is also told by its file. */
  private identityOf(name: keyof OpenedEstate['invocation']['programs']): unknown {
    const { programs, env } = this.opened.invocation;
    const [file = programs[name]] = installationsOf(programs[name], env);
    const { size, mtimeMs } = fs.statSync(file);
    if (mtimeMs > this.record.openedAt) throw new Unpinned(`${name} changed while verify ran`);
    return [fs.realpathSync(file), size, mtimeMs];
  }

  private newInputs(): PlanInputs {
    return new PlanInputs(this.opened.estate, this.opened.invocation.env, this.documents);
  }

  private writing(write: () => void): void {
    try {
      write();
    } catch (error) {
      cannotRecord(error);
    }
  }
}
