// Names that differ by case or Unicode form. Windows's disk ignores case; elsewhere `mac-disk.js` imitates macOS's.
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { commitAll, pathsWith, PINNED } from '../batch/estate.js';
import { open, scan } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';
import { skipOnWindows, WINDOWS } from '../support/windows.js';

const MAC = `--import=${new URL('../support/mac-disk.js', import.meta.url).href}`;
const CAFE = 'envs/café'.normalize('NFC');
const APART = CAFE.normalize('NFD');
const MODULE = 'terraform {\n  required_version = "= 1.5.7"\n}\n';

const calling = (source) => `${PINNED}module "net" {\n  source = "${source}"\n}\n`;
const byVariable = `variable "stage" {}
terraform {
  backend "s3" {
    bucket = "states"
    key    = var.stage
  }
}
`;

async function onLaptop(files) {
  const sandbox = await Sandbox.create(files);
  if (!WINDOWS) sandbox.env.NODE_OPTIONS = MAC;
  return Object.assign(sandbox, { ask: (...args) => sandbox.json([...args, '--target', '1.11.5']) });
}

describe('a disk that ignores case', () => {
  it('reads a module by another spelling, knows who shares it, and edits it once', async () => {
    const sandbox = await onLaptop({
      'envs/dev/main.tf': calling('../../modules/net'),
      'envs/prod/main.tf': calling('../../Modules/NET'),
      'modules/net/main.tf': MODULE,
    });
    const before = sandbox.files();
    const result = await sandbox.ask('migrate', '--offline', '--yes', '--include', 'envs/prod');
    assert.deepEqual(pathsWith('migrated', result), ['envs/prod']);
    assert.ok(!result.findings.some(({ rule }) => rule === 'module-unread'));
    const shared = result.changes.map(({ file }) => file).filter((file) => /^modules/i.test(file));
    assert.deepEqual(shared, ['modules/net/version_override.tofu']);
    assert.equal((await sandbox.ask('rollback', '--yes')).exitCode, 0);
    assert.deepEqual(sandbox.files(), before);
  });

  it('takes a var file under two spellings for one deployment', async () => {
    const sandbox = await onLaptop({
      'app/main.tf': byVariable,
      'app/prod.tfvars': 'stage = "prod"\n',
      'deploy.sh': '#!/bin/sh\ncd app\ntofu init -var-file=Prod.tfvars\ntofu apply -var-file=Prod.tfvars\n',
    });
    const { deployments } = await sandbox.ask('scan');
    assert.deepEqual(
      deployments.map(({ varFiles }) => varFiles),
      [['Prod.tfvars']],
    );
  });

  it('finds the estate in a commit when PATH is typed in another case', async () => {
    const sandbox = await onLaptop({ 'infra/app/main.tf': PINNED, 'infra/app/.terraform-version': '1.5.7\n' });
    await commitAll(sandbox);
    const { exitCode, findings } = await sandbox.ask('check', 'INFRA', '--base', 'HEAD', '--offline');
    assert.deepEqual([exitCode, findings.filter(({ blocks }) => blocks)], [0, []]);
  });
});

describe("macOS's disk", () => {
  it('names a directory as git commits it, so Atlantis, CODEOWNERS and the settings match', async () => {
    skipOnWindows('Windows tells Unicode forms apart');
    const sandbox = await onLaptop({
      [`${APART}/main.tf`]: calling('../../modules/réseau'.normalize('NFC')),
      'envs/other/main.tf': PINNED,
      ['modules/réseau/main.tf'.normalize('NFD')]: MODULE,
      'atlantis.yaml': `version: 3\nprojects:\n  - dir: ${CAFE}\n    terraform_version: v1.5.7\n`,
      CODEOWNERS: `/${CAFE}/ @org/baristas\n`,
      'tofu-migrate.toml': `workspaces = ["${CAFE}"]\n[[wave]]\nname = "first"\ninclude = ["${CAFE}"]\n`,
    });
    const before = sandbox.files();
    const result = await sandbox.ask('migrate', '--offline', '--yes', '--include', APART);
    const { status, owners, evidence } = result.workspaces.find(({ path }) => path === CAFE);
    assert.deepEqual([status, owners, evidence.includes('Atlantis project')], ['migrated', ['@org/baristas'], true]);
    assert.deepEqual(
      result.changes.map(({ file }) => file),
      ['atlantis.yaml', `${CAFE}/main.tf`, 'modules/réseau/main.tf'.normalize('NFC')],
    );
    assert.deepEqual(readdirSync(sandbox.path('envs')).sort(), [APART.slice('envs/'.length), 'other']);
    assert.equal((await sandbox.ask('rollback', '--yes')).exitCode, 0);
    assert.deepEqual(sandbox.files(), before);
  });
});

describe('a name that is spelled unlike its directory', () => {
  it('is a missing module where the disk heeds it, and the message says how it differs', async () => {
    skipOnWindows('names');
    const sandbox = await Sandbox.create({
      'a/main.tf': calling('../Modules/net'),
      'b/main.tf': calling(`../${CAFE}`),
      'modules/net/main.tf': MODULE,
      [`${APART}/main.tf`]: MODULE,
    });
    const { findings } = await sandbox.json(['scan', '--target', '1.11.5']);
    const [a, b] = findings.filter(({ rule }) => rule === 'module-unread').map(({ message }) => message);
    assert.match(a, /Modules\/net does not exist; modules\/net does, and differs only in case/);
    assert.match(b, /differs only in the Unicode form of its accents/);
  });

  it('leaves an Atlantis project and a CODEOWNERS entry unmatched, as on their servers', async () => {
    const sandbox = await onLaptop({
      'envs/prod/main.tf': PINNED,
      'atlantis.yaml': 'version: 3\nprojects:\n  - dir: Envs/Prod\n',
      CODEOWNERS: '/Envs/Prod/ @org/web\n',
    });
    const [{ evidence, owners }] = (await sandbox.ask('scan')).workspaces;
    assert.deepEqual([evidence, owners], [['backend'], []]);
  });

  for (const [kind, choices] of Object.entries({
    'include pattern': { include: ['Envs/Prod'] },
    'exclude pattern': { exclude: ['ENVS/p*'] },
    '[[runner]] path': { runners: [{ path: 'envs/Prod', engine: 'terraform' }] },
    '[[wave]] pattern': { waves: [{ name: 'last', include: ['envs\\Prod'] }] },
  })) {
    it(`is refused as the ${kind}, with the right spelling`, async () => {
      const sandbox = await Sandbox.create({ 'envs/dev/main.tf': PINNED, 'envs/prod/main.tf': PINNED });
      await assert.rejects(open(sandbox, choices), ({ exitCode, message }) => {
        assert.deepEqual([exitCode, message.startsWith(`The ${kind} "`)], [2, true]);
        return message.endsWith('because of its case. Spell it as in envs/prod.');
      });
    });
  }

  it('matches a pattern in either Unicode form', async () => {
    for (const [directory, pattern] of [
      [APART, CAFE],
      [CAFE, `${APART}*`],
    ]) {
      const sandbox = await Sandbox.create({ [`${directory}/main.tf`]: PINNED, 'envs/dev/main.tf': PINNED });
      const { changes } = await scan(sandbox, { exclude: [pattern] });
      assert.deepEqual(
        changes.map(({ file }) => file),
        ['envs/dev/main.tf'],
      );
    }
  });
});
