// Estates for the tests of the command itself: real engines, and states that they really applied.
import assert from 'node:assert/strict';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { writeFiles } from '../support/files.js';
import { Sandbox } from '../support/sandbox.js';

export const SECRET = 'a-secret-in-the-state';
export const PASSPHRASE = 'a passphrase that is long enough';

export const root = (block) => `terraform {\n  ${block}\n}\n`;

/** One resource of the engines' own, which holds a secret and the value of the output `id`. */
export const holding = (value) =>
  `resource "terraform_data" "it" {\n  input = [${value}, "${SECRET}"]\n}\n\noutput "id" {\n  value = terraform_data.it.output[0]\n}\n`;

export async function sandboxWithEngines(test, terraform) {
  const sandbox = await Sandbox.create();
  sandbox.install(test, 'tofu');
  sandbox.install(test, 'terraform', terraform);
  return sandbox;
}

/** The state that Terraform writes for `holding` this value. */
export async function stateHolding(sandbox, value) {
  const directory = join(sandbox.root, 'seed');
  writeFiles(directory, { 'main.tf': holding(JSON.stringify(value)) });
  await sandbox.must('terraform', ['apply', '-auto-approve'], { cwd: '../seed' });
  const state = readFileSync(join(directory, 'terraform.tfstate'), 'utf8');
  rmSync(directory, { recursive: true });
  return state;
}

/** Writes the `--to` file beside the estate, and gives the start of the command. */
export function moveTo(sandbox, block) {
  writeFiles(sandbox.root, { 'backend.hcl': block });
  return ['move-state', '--to', '../backend.hcl'];
}

export const s3 = (minio, key) => `backend "s3" {\n${minio.settings()}key = "${key}"\nuse_lockfile = true\n}\n`;

/** Runs an engine as a user would after the move: a fresh `init`, and then this. */
export async function afresh(sandbox, engine, cwd, args, { env, init = [] } = {}) {
  rmSync(sandbox.path(cwd, '.terraform'), { recursive: true, force: true });
  await sandbox.must(engine, ['init', '-input=false', ...init], { cwd, env });
  const ran = await sandbox.run(engine, args, { cwd, env });
  rmSync(sandbox.path(cwd, '.terraform'), { recursive: true, force: true });
  return ran;
}

export async function assertPlansEmpty(sandbox, engine, cwd, options) {
  const { exitCode, all } = await afresh(sandbox, engine, cwd, ['plan', '-input=false', '-detailed-exitcode'], options);
  assert.equal(exitCode, 0, all);
}

export function assertMoved(result) {
  const reasons = [...result.workspaces, ...result.deployments].flatMap(({ reason, detail }) => [reason, detail]);
  const blockers = result.findings.filter(({ blocks }) => blocks).map(({ message }) => message);
  assert.equal(result.exitCode, 0, [result.error?.message, ...reasons, ...blockers].filter(Boolean).join('\n'));
  assert.deepEqual([...new Set(result.moves.map(({ status }) => status))], ['moved']);
}

export const reasonFor = ({ workspaces }, path) => workspaces.find((each) => each.path === path).reason;

/** The estate's files, without the journal. */
export const projectFiles = (sandbox) =>
  Object.fromEntries(Object.entries(sandbox.files()).filter(([file]) => !file.startsWith('.tofu-migrate/')));

/** Runs the commands of a refusal as they are printed: here, or in `../old`, a checkout that holds `oldFiles`. */
export async function followSteps(sandbox, { error }, workspace, oldFiles, { skip } = {}) {
  writeFiles(join(sandbox.root, 'old'), oldFiles);
  let cwd;
  for (const line of error.message.split('\n')) {
    if (/^ {2}\d/.test(line)) cwd = line.includes('another checkout') ? `../old/${workspace}` : workspace;
    else if (line.startsWith('   ') && !skip?.test(line)) await sandbox.must('sh', ['-c', line], { cwd });
  }
}
