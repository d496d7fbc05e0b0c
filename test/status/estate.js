// A small estate in mid-migration, with its history, for the tests of status.
import { readStatus } from '#src/app/status/status.js';
import { SILENT } from '#src/core/progress.js';
import { lockOf, requiring } from '../locks/estate.js';

const PINS = { 'hashicorp/random': '3.6.3' };

/** The files of workspaces on one engine, `terraform` or `tofu`. */
export function on(engine, ...paths) {
  const main = `${requiring({ 'hashicorp/random': undefined })}terraform {\n  backend "local" {}\n}\n`;
  return Object.fromEntries(
    paths.flatMap((path) => [
      [`${path}/main.tf`, main],
      [`${path}/.terraform.lock.hcl`, lockOf(PINS, engine)],
    ]),
  );
}

export function encrypting(path, { fallback }) {
  const text = `terraform {
  encryption {
    key_provider "pbkdf2" "main" {}
    method "aes_gcm" "main" {
      keys = key_provider.pbkdf2.main
    }
    method "unencrypted" "old" {}
    state {
      method = method.aes_gcm.main
${fallback ? '      fallback {\n        method = method.unencrypted.old\n      }\n' : ''}    }
  }
}
`;
  return { [`${path}/state_encryption.tofu`]: text };
}

export function waves(plan) {
  const tables = Object.entries(plan).map(
    ([name, include]) => `[[wave]]\nname = ${JSON.stringify(name)}\ninclude = ${JSON.stringify(include)}\n`,
  );
  return { 'tofu-migrate.toml': tables.join('\n') };
}

/** Commits all files at noon of a day. The first call makes the repository. */
export async function commit(sandbox, day, files = {}) {
  sandbox.write(files);
  const date = `${day}T12:00:00Z`;
  for (const command of ['init -q -b main', 'add -A', '-c user.name=T -c user.email=t@example.com commit -qm Change'])
    await sandbox.must('git', command.split(' '), { env: { GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date } });
}

/** The result of `status`, without starting the command line. */
export function statusOf(sandbox, { path = '.', env, ...options } = {}) {
  const programs = { tofu: 'tofu', terraform: 'terraform', terragrunt: 'terragrunt' };
  const invocation = {
    path: sandbox.path(path),
    choices: { target: '1.11.5' },
    programs,
    env: { ...sandbox.env, ...env },
  };
  return readStatus([invocation], { ...options, task: (_, work) => work(SILENT) });
}
