// Offers a stand-in for the hashicorp/tfe provider, which has no build that the tests can install.
import { join } from 'node:path';
import { zipOf } from './archives.js';
import { needProgram } from './programs.js';
import { THIS_PLATFORM } from './registry.js';

export const TFE_VERSION = '0.68.2';

/**
 * The provider has one data source, `tfe_outputs`, which reads through the API of a loopback host. Its `hostname`,
 * `organization` and `token` come from the provider block or from TFE_HOSTNAME, TFE_ORGANIZATION and TFE_TOKEN; the
 * token also from a `credentials` block of the CLI configuration. `test` is mocha's `this`.
 */
export async function offerTfeProvider(test, sandbox, version = TFE_VERSION) {
  const [key, certificate] = ['plugin.key', 'plugin.crt'].map((name) => join(sandbox.root, name));
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=localhost';
  const files = ['-addext', 'subjectAltName=DNS:localhost', '-keyout', key, '-out', certificate];
  await sandbox.must(needProgram(test, 'openssl'), [...request.split(' '), ...files]);
  const command = [process.execPath, join(import.meta.dirname, 'tfe-plugin.js'), key, certificate];
  const script = `#!/bin/sh\nexec ${command.map((word) => `'${word}'`).join(' ')}\n`;
  const archive = await zipOf({ [`terraform-provider-tfe_v${version}`]: script });
  const platforms = [...new Set(['linux_amd64', 'darwin_arm64', THIS_PLATFORM])];
  const archives = Object.fromEntries(platforms.map((platform) => [platform, archive]));
  return sandbox.registry.addProvider('hashicorp/tfe', version, { platforms, archives });
}
