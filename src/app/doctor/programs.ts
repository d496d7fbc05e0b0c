// Which tofu, terraform and terragrunt would run, and why.
import { realpathSync } from 'node:fs';
import { groupBy } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import { count, listOf } from '../../core/prose.js';
import { CONFIG_FILE, type Programs } from '../../core/settings.js';
import { installationsOf, installedVersion } from '../../engine/programs.js';
import { terragruntVersionOf } from '../../estate/terragrunt/version.js';
import { checksIn, type DoctorCheck } from '../../report/doctor.js';
import type { OpenedEstate } from '../open-estate.js';

const VERSION_MANAGER = /[/\\]\.?(tfenv|tofuenv|tgenv|tenv|asdf|mise|aquaproj-aqua)([/\\]|$)/;
const TARGET_ORIGINS = {
  flag: 'because --target says so',
  config: `because ${CONFIG_FILE} says so`,
  installed: 'because that tofu is installed',
  default: 'because nothing names one and it is the newest that we test against',
};

const check = checksIn('programs');

function whenMissing(name: keyof Programs, hasUnits: boolean): Pick<DoctorCheck, 'status' | 'message'> {
  if (name === 'terraform')
    return { status: 'warning', message: 'Without it, verify needs --tofu-only, which is the weaker claim.' };
  if (name === 'terragrunt' && !hasUnits) return { status: 'note', message: 'This estate does not need it.' };
  return {
    status: 'problem',
    message: `verify, encrypt and rollback --state need it; install it, or give its path with --${name}.`,
  };
}

async function programCheck(
  { invocation, estate, settings, snapshot }: OpenedEstate,
  name: keyof Programs,
): Promise<DoctorCheck> {
  const { programs, env } = invocation;
  const named = programs[name] !== name;
  const [path, ...later] = installationsOf(programs[name], env);
  if (path === undefined) {
    const { status, message } = whenMissing(
      name,
      estate.workspaces.some(({ kind }) => kind === 'terragrunt'),
    );
    return named
      ? check('problem', name, `--${name} names ${programs[name]}, which is no program.`)
      : check(status, name, `It is not on PATH. ${message}`);
  }
  const real = realpathSync(path);
  const manager = VERSION_MANAGER.exec(`${path}/${real}`)?.[1];
  const hidden = later.filter((other) => realpathSync(other) !== real);
  const why = [
    `${path}${real === path ? '' : ` (a link to ${real})`}, because ${named ? `--${name} names it` : 'it comes first on PATH'}.`,
    ...(hidden.length > 0 ? [`It hides ${listOf(hidden)}.`] : []),
    ...(manager ? [`It belongs to ${manager}, so a version file can change the version in each directory.`] : []),
  ].join(' ');

  const version = await installedVersion(name, path, env, snapshot.root);
  if (version.kind !== 'found') {
    // Some builds of Terragrunt call themselves "latest".
    return check(
      name === 'terragrunt' ? 'note' : 'problem',
      name,
      `${why} Its version is not known: ${version.reason}.`,
    );
  }
  if (name !== 'tofu' || version.value === settings.target) return check('ok', name, `${version.value} at ${why}`);
  return check(
    'warning',
    name,
    `${version.value} at ${why} It is not the target, so verify would prove the wrong release.`,
  );
}

function terragruntChecks({ estate, settings, invocation: { env } }: OpenedEstate): DoctorCheck[] {
  const units = estate.workspaces.flatMap(({ path }) => estate.unitAt(path) ?? []);
  if (units.length === 0) return [];
  const byDefault =
    installationsOf('tofu', env).length > 0
      ? 'tofu, since it is on PATH (terraform before 0.57.12)'
      : 'terraform, until tofu is installed';
  const engines = groupBy(units, ({ binary }) =>
    binary ? `${valueOf(binary.value) ?? 'a program that is worked out at run time'}, by terraform_binary` : byDefault,
  );
  const versions = groupBy(units, ({ path }) => {
    const version = terragruntVersionOf(estate, settings, path);
    return version.kind === 'found'
      ? `Terragrunt ${version.value.constraint}, by ${version.value.origin}`
      : `any Terragrunt: ${version.reason}`;
  });
  const note = (message: string, members: readonly unknown[]): DoctorCheck =>
    check('note', count(members.length, 'unit'), message);
  const overrides = ['TG_TF_PATH', 'TERRAGRUNT_TFPATH'].filter((name) => env[name]);
  return [
    ...[...versions].map(([version, members]) => note(`Edits are made for ${version}.`, members)),
    ...[...engines].map(([engine, members]) => note(`Terragrunt runs ${engine}.`, members)),
    ...overrides.map((name) =>
      check('warning', name, `In this shell it makes Terragrunt run ${env[name] ?? ''} instead.`),
    ),
  ];
}

export async function programChecks(opened: OpenedEstate): Promise<DoctorCheck[]> {
  const { target, targetOrigin } = opened.settings;
  const names = ['tofu', 'terraform', 'terragrunt'] as const;
  return [
    check('ok', 'target', `OpenTofu ${target}, ${TARGET_ORIGINS[targetOrigin]}.`),
    ...(await Promise.all(names.map((name) => programCheck(opened, name)))),
    ...terragruntChecks(opened),
  ];
}
