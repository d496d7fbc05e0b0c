// The reasons not to encrypt a workspace that can be seen in its code, without running an engine.
import { TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { backendType } from '../../core/backends.js';
import { memoize } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { listOf } from '../../core/prose.js';
import { atLeast } from '../../core/version.js';
import { automationOf } from '../../estate/automation/index.js';
import { backendOf } from '../../estate/backend.js';
import type { Estate } from '../../estate/estate.js';
import { hasArrived, terragruntVersionOf } from '../../estate/terragrunt/version.js';
import { lockFileOf, type Workspace } from '../../estate/workspace.js';
import type { KeySource } from '../../state/key-source.js';
import { passphraseProblem } from '../../state/passphrase.js';
import type { Tree } from '../../tree/tree.js';
import type { StepContext } from '../step.js';
import { encryptionConfigAt, type EncryptionConfig } from './workspace-config.js';
import { stateReadersOf, type EstateAndSettings } from './state-readers.js';

export const OLDEST_TARGET = '1.9.0';

const fetchFromState: Rule = {
  id: 'encryption-fetch-from-state',
  severity: 'error',
  title: 'Terragrunt fetches dependency outputs straight from state',
  reason:
    'Before 1.1.5, it reads an encrypted state as having no outputs, and can then apply mock values to real infrastructure.',
  example: 'TG_DEPENDENCY_FETCH_OUTPUT_FROM_STATE=true',
  remedy: 'Turn it off everywhere before you encrypt, or pin Terragrunt 1.1.5 or later.',
};

/** The variable, the flag and the experiment, in their old and new spellings, but not the `no` form that turns it off. */
const FETCH_FROM_STATE = /(?<!no[-_])(fetch[-_]dependency|dependency[-_]fetch)[-_]output[-_]from[-_]state/i;
const ALL_EXPERIMENTS = /^((TG|TERRAGRUNT)_EXPERIMENT_MODE|--experiment-mode)$/;

function turnsOnFetchFromState(name: string, value: string): boolean {
  if (/^((TG|TERRAGRUNT)_EXPERIMENT|--experiment)$/.test(name)) return FETCH_FROM_STATE.test(value);
  return (FETCH_FROM_STATE.test(name) || ALL_EXPERIMENTS.test(name)) && !/^(|0|f|false)$/i.test(value);
}

const fetchesFromStateIn = memoize((estate: Estate): string[] => {
  const jobs = automationOf(estate).jobs.filter(
    ({ variables, commands }) =>
      variables.some(({ key, value }) => turnsOnFetchFromState(key, value.text)) ||
      commands.some(({ words }) =>
        words.some(({ text }) => turnsOnFetchFromState(text.replace(/=.*/s, ''), text.split('=')[1] ?? 'true')),
      ),
  );
  return [...new Set(jobs.map(({ file }) => file.path))];
});

/** Whether the lock file is one that Terraform wrote. */
export function hasTerraformLock(tree: Tree, workspace: Workspace): boolean {
  const text = valueOf(tree.read(lockFileOf(workspace)))?.text ?? '';
  return text.includes(`"${TERRAFORM_REGISTRY}/`) && text.includes('"terraform init"');
}

/** A finding that concerns this workspace alone, at its encryption block. */
export function findingFor(config: EncryptionConfig, rule: Rule, message: string): Finding {
  const { workspace, encryption, module } = config;
  // A refusal means that the file will not be written, so it points at one that exists.
  const unwritten = rule.severity === 'error' && !encryption && workspace.kind === 'terraform' ? module : undefined;
  const backend = unwritten && backendOf(unwritten);
  const existing = backend?.document ?? unwritten?.primary[0];
  const place = existing ? { file: existing.path, offset: backend?.block.start } : config.at();
  return finding(rule, { ...place, message, workspaces: [workspace.path] });
}

const targetTooOld: Rule = {
  id: 'encryption-target',
  severity: 'error',
  title: 'The target is too old for this encryption',
  reason:
    'Before 1.9, OpenTofu may skip rewriting an unchanged remote state and cannot alias a key. Some key providers came later still.',
  example: 'tofu-migrate encrypt enable --target 1.8 --key env:PASSPHRASE',
  remedy: 'Move to the version that the finding names, or choose another kind of key.',
};

const hostedBackend: Rule = {
  id: 'encryption-backend',
  severity: 'error',
  title: 'This backend defeats encryption',
  reason:
    'The cloud and remote backends upload outputs in clear beside the ciphertext, and cloud may upload the whole state.',
  example: 'terraform {\n  cloud {}\n}',
  remedy:
    'Move the state to another backend with "tofu-migrate move-state --key", or leave the workspace out with --exclude.',
};

export const stillTerraform: Rule = {
  id: 'encryption-terraform-reader',
  severity: 'error',
  title: 'Terraform still reads this state',
  reason: 'Terraform fails on an encrypted state, even behind try() or the defaults of terraform_remote_state.',
  example: 'data "terraform_remote_state" "network" { … }, in a workspace that has not moved yet',
  remedy: 'Migrate the workspace and all that read its state, then encrypt.',
};

export const unseenReader: Rule = {
  id: 'encryption-unresolved-reader',
  severity: 'error',
  title: 'Terraform may still read this state',
  reason:
    'A workspace that has not moved has a terraform_remote_state whose address cannot be told from the code, and this state fits what is known of it.',
  example: 'config = { bucket = "states", key = var.state_key }',
  remedy: 'Migrate the reader first. If you know that it reads another state, waive this rule.',
};

export const notEditable: Rule = {
  id: 'encryption-not-editable',
  severity: 'error',
  title: 'The encryption configuration cannot be changed safely',
  reason:
    'A block that is shared with other workspaces, spread over override files or chosen by expressions could mean something else after an edit.',
  example: 'state {\n  method = var.encrypt ? method.aes_gcm.main : method.unencrypted.old\n}',
  remedy: 'Give the workspace one plain encryption block, or select all the workspaces that share the file.',
};

export function refusalsOf(
  context: EstateAndSettings & Pick<StepContext, 'stays'>,
  config: EncryptionConfig,
  source: KeySource | undefined,
): Finding[] {
  const { estate, settings } = context;
  const { path, backend } = config.workspace;
  const stateReaders = stateReadersOf(context);
  const found: Finding[] = [];
  const refuse = (rule: Rule, message: string): number => found.push(findingFor(config, rule, message));

  const needed = source?.kind === 'service' ? source.scheme.since : OLDEST_TARGET;
  const since = atLeast(needed, OLDEST_TARGET) ? needed : OLDEST_TARGET;
  if (!atLeast(settings.target, since)) {
    const message = `Encrypting with this key needs OpenTofu ${since} or later, and the target is ${settings.target}.`;
    found.push({ ...findingFor(config, targetTooOld, message), clearedBy: since });
  }
  if (backend !== undefined && backendType(backend).hosted) {
    refuse(
      hostedBackend,
      `The ${backend} backend uploads outputs in clear beside the state, so it is not encrypted. "move-state --key" moves the state to another backend, and encrypts it there.`,
    );
  }

  // A run without the locks step moves nobody off Terraform, whatever it selects.
  const onTerraform = (other: string): boolean => {
    const workspace = encryptionConfigAt(estate, other)?.workspace;
    const keepsLock = workspace && !settings.steps.includes('locks') && hasTerraformLock(estate.tree, workspace);
    return context.stays(other) || keepsLock === true;
  };
  const fromTerraform = stateReaders.readsOf(path).filter(({ reader }) => reader !== path && onTerraform(reader));
  const elsewhere = (estate.fleet?.readersOf(path) ?? []).filter(({ isOnTerraform }) => isOnTerraform);
  const readers = (resolved: boolean): string[] => [
    ...new Set([
      ...fromTerraform.filter(({ resolution }) => (resolution === 'resolved') === resolved).map(({ reader }) => reader),
      ...elsewhere.filter(({ isCertain }) => isCertain === resolved).map(({ name }) => name),
    ]),
  ];
  const certain = [...readers(true), ...stateReaders.dependantsOf(path).filter(onTerraform)];
  if (context.stays(path)) refuse(stillTerraform, 'This workspace has not moved to OpenTofu. Run "migrate" first.');
  if (certain.length > 0) {
    refuse(
      stillTerraform,
      `Terraform still reads this state, in ${listOf(certain)}, and could not once it is encrypted.`,
    );
  }
  if (readers(false).length > 0) {
    refuse(unseenReader, `Terraform may still read this state, in ${listOf(readers(false))}.`);
  }

  const unit = estate.unitAt(path);
  if (unit?.remoteState?.encrypts) {
    refuse(
      notEditable,
      'This unit sets remote_state.encryption, which has no fallback, and a second block would be an error.',
    );
  }
  const asksTofuInstead = (reader: string): boolean =>
    hasArrived(terragruntVersionOf(estate, settings, reader), 'detectsEncryptedState') === true;
  if (
    unit &&
    fetchesFromStateIn(estate).length > 0 &&
    ![path, ...stateReaders.dependantsOf(path)].every(asksTofuInstead)
  ) {
    refuse(
      fetchFromState,
      `Dependency outputs are fetched straight from state, in ${listOf(fetchesFromStateIn(estate))}.`,
    );
  }
  return found;
}

/** The same refusal for the environment of this very command. */
export function fetchFromStateInShell(config: EncryptionConfig, env: NodeJS.ProcessEnv): Finding[] {
  const names = Object.keys(env).filter((name) => turnsOnFetchFromState(name, env[name] ?? ''));
  const message = `Dependency outputs are fetched straight from state, because ${listOf(names)} is set in this shell.`;
  return config.workspace.kind === 'terragrunt' && names.length > 0
    ? [findingFor(config, fetchFromState, message)]
    : [];
}

export const weakPassphrase: Rule = {
  id: 'encryption-passphrase',
  severity: 'error',
  title: 'The passphrase cannot be used',
  reason:
    'OpenTofu needs 16 bytes or more, and whitespace at either end makes another key wherever a runner strips it.',
  example: 'echo "$PASSPHRASE" > key.txt',
  remedy: 'Use a long, random passphrase of one line. "encrypt enable --generate-key" creates one in Vault.',
};

/** Only a passphrase that can be read from here is checked. */
export function passphraseRefusals(
  { facts }: StepContext,
  source: KeySource | undefined,
  configs: readonly EncryptionConfig[],
): Finding[] {
  const problem = source?.kind === 'passphrase' ? valueOf(facts.get(passphraseProblem(source))) : undefined;
  return problem === undefined ? [] : configs.map((config) => findingFor(config, weakPassphrase, problem));
}

export const REFUSAL_RULES: readonly Rule[] = [
  targetTooOld,
  weakPassphrase,
  hostedBackend,
  stillTerraform,
  unseenReader,
  notEditable,
  fetchFromState,
];
