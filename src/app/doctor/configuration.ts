// The CLI configuration and the environment that tofu would run with.
import { listOf } from '../../core/prose.js';
import { withheldFrom } from '../../engine/programs.js';
import { mirrorAdvice } from '../../registry/cli-config/advice.js';
import type { CliConfig } from '../../registry/cli-config/config.js';
import type { InstallationMethod } from '../../registry/cli-config/installation.js';
import { setting } from '../../core/environment.js';
import { impliedMirrors, namedConfigFile } from '../../registry/cli-config/locations.js';
import { redactProxy, redactUrl } from '../../http/redact.js';
import { checksIn, type DoctorCheck } from '../../report/doctor.js';

const TRUST_VARIABLES = ['SSL_CERT_FILE', 'SSL_CERT_DIR', 'NODE_EXTRA_CA_CERTS'];

const check = checksIn('configuration');

function describeMethod({ kind, location }: InstallationMethod): string {
  if (kind === 'direct') return "each provider's own registry";
  return `${kind} ${kind === 'network_mirror' ? redactUrl(location) : location}`;
}

function fileChecks({ files, missingFile }: CliConfig, env: NodeJS.ProcessEnv): DoctorCheck[] {
  if (missingFile)
    return [
      check(
        'warning',
        missingFile,
        'TF_CLI_CONFIG_FILE names it, but it does not exist. tofu goes on with no configuration.',
      ),
    ];
  if (files.length === 0) return [check('note', 'files', 'There is none, so tofu uses its defaults.')];
  const why = namedConfigFile(env)
    ? 'the environment names it, and no other is read'
    : 'it is where tofu looks by default';
  return files.map(({ path }) => check('ok', path, `In effect, because ${why}.`));
}

export function configurationChecks(config: CliConfig, env: NodeJS.ProcessEnv): DoctorCheck[] {
  const { hosts, installation } = config;
  const methods = installation?.methods.map(describeMethod) ?? [...impliedMirrors(env), "each provider's own registry"];
  const proxy = setting(env, 'HTTPS_PROXY', 'https_proxy');
  const withheld = withheldFrom(env);
  return [
    ...fileChecks(config, env),
    check(
      'note',
      'providers',
      methods.length > 0 ? `They come from ${methods.join(', then ')}.` : 'No source is allowed.',
    ),
    ...[...hosts].map(([host, { services }]) => {
      const redirects = [...services].map(([service, url]) => `${service} to ${redactUrl(url)}`);
      return check('note', host, `A host block sends ${listOf(redirects) || 'nothing anywhere'}.`);
    }),
    ...mirrorAdvice(config, env).map(({ file, problems, corrected }) =>
      check('warning', file, problems.join(' '), corrected || undefined),
    ),
    ...(proxy ? [check('note', 'HTTPS_PROXY', `Requests go through ${redactProxy(proxy)}.`)] : []),
    ...TRUST_VARIABLES.filter((name) => env[name]).map((name) =>
      check('note', name, `Certificates come from ${env[name] ?? ''}.`),
    ),
    ...(withheld.length > 0
      ? [check('note', withheld.join(', '), 'Set here, but not passed to the engines that tofu-migrate runs.')]
      : []),
  ];
}
