// The fixtures that the invariants are checked on, each with the plan that changes it.
import { readdirSync } from 'node:fs';
import { planModernization, startModernization } from '#src/app/modernize/plan.js';
import { fixturePath, readFiles } from '../support/files.js';
import { open, plan } from '../support/plan.js';

const fixture = (name) => readFiles(fixturePath(name));
const migrating = (choices) => (sandbox) => plan(sandbox, { offline: true, ...choices });
const modernizing = (accept) => async (sandbox) =>
  planModernization(await startModernization(await open(sandbox, { accept })));

function filesOf(name, pattern) {
  return Object.fromEntries(Object.entries(fixture(name)).filter(([path]) => pattern.test(path)));
}

const demo = filesOf('demo', /^(?!provider-mirror)/);
const pipelines = readdirSync(fixturePath('pipelines')).filter((name) => name !== 'estate');

export const ESTATES = {
  demo: { files: demo, plan: migrating() },
  'demo, encrypted': { files: demo, plan: migrating({ steps: ['encryption'], key: 'env:STATE_PASSPHRASE' }) },
  compat: {
    files: filesOf('compat', /^(json|legacy|removed|s3|twin|variable|version)-.*\.(tf|tofu|hcl|json)$/),
    plan: migrating({ target: '1.9.1', steps: ['compat'], accept: ['removed-default'] }),
  },
  terragrunt: { files: fixture('terragrunt/live'), plan: migrating({ steps: ['compat', 'terragrunt'] }) },
  ...Object.fromEntries(
    pipelines.map((name) => [
      `pipelines/${name}`,
      {
        files: { ...fixture('pipelines/estate'), ...fixture(`pipelines/${name}/before`) },
        plan: migrating({ accept: ['spacelift-stack'] }),
      },
    ]),
  ),
  ...Object.fromEntries(
    Object.entries({
      'backend-variables': ['backend-variables'],
      'provider-for-each': ['provider-for-each'],
      terragrunt: ['terragrunt-cli', 'terragrunt-root'],
    }).map(([name, rules]) => [
      `modernize/${name}`,
      { files: fixture(`modernize/${name}/before`), plan: modernizing(rules) },
    ]),
  ),
};
