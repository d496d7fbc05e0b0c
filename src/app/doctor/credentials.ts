// Which credentials are present. Only names leave this file.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { BACKENDS } from '../../core/backends.js';
import { sortedUnique } from '../../core/collections.js';
import { homeOf } from '../../core/environment.js';
import { listOf } from '../../core/prose.js';
import type { Workspace } from '../../estate/workspace.js';
import type { CliConfig } from '../../registry/cli-config/config.js';
import { checksIn, type DoctorCheck } from '../../report/doctor.js';

interface Service {
  readonly name: string;
  readonly backend?: string;
  readonly variables?: RegExp;
  /** Below the home directory. */
  readonly files?: readonly string[];
}

const BACKEND_SERVICES = [...BACKENDS].flatMap(([backend, { credentials }]) =>
  credentials ? { ...credentials, backend } : [],
);
const OTHER_BACKENDS = BACKEND_SERVICES.flatMap(({ cloud, variables }) => (cloud ? [] : variables.source));

const SERVICES: readonly Service[] = [
  ...BACKEND_SERVICES.flatMap(({ cloud, ...service }) => (cloud ? { ...service, name: cloud } : [])),
  { name: 'Vault', variables: /^(VAULT|BAO)_(ADDR|TOKEN|NAMESPACE)$/, files: ['.vault-token'] },
  { name: 'Other backends', variables: new RegExp(OTHER_BACKENDS.join('|')) },
  { name: 'OCI registries', files: ['.docker/config.json', '.config/containers/auth.json'] },
  { name: 'Git', variables: /^(SSH_AUTH_SOCK|GIT_ASKPASS)$/, files: ['.git-credentials', '.netrc'] },
  { name: 'State encryption', variables: /^TF_ENCRYPTION$/ },
  { name: 'Input variables', variables: /^TF_VAR_/ },
];

const check = checksIn('credentials');

export function credentialChecks(
  config: CliConfig | undefined,
  env: NodeJS.ProcessEnv,
  workspaces: readonly Workspace[],
): DoctorCheck[] {
  const backends = new Set(workspaces.flatMap(({ backend }) => backend ?? []));
  const services = SERVICES.flatMap(({ name, backend, variables, files = [] }) => {
    const present = [
      ...sortedUnique(Object.keys(env).filter((variable) => variables?.test(variable) && env[variable])),
      ...files.filter((file) => existsSync(join(homeOf(env), file))).map((file) => `~/${file}`),
    ];
    if (present.length > 0) return [check('ok', name, `Present: ${listOf(present, 10)}.`)];
    if (backend === undefined || !backends.has(backend)) return [];
    return [
      check(
        'warning',
        name,
        `None is in the environment or the usual files. The ${backend} backend needs some, unless this machine has an identity of its own.`,
      ),
    ];
  });
  const helper = config?.credentialsHelper;
  const checks = [
    ...[...(config?.tokens ?? [])].map(([host, { origin }]) => check('ok', host, `A token comes from ${origin}.`)),
    ...(helper ? [check('ok', 'credentials_helper', `Other tokens are asked of "${helper.name}".`)] : []),
    ...services,
  ];
  return checks.length > 0 ? checks : [check('note', 'credentials', 'None is present.')];
}
