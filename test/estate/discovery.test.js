import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { discoverEstate } from '#src/estate/discover.js';
import { installedModulesOf } from '#src/estate/installed-modules.js';
import { callsOf } from '#src/estate/module-calls.js';
import { Snapshot } from '#src/tree/snapshot.js';
import { open, scan } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';
import { skipOnWindows } from '../support/windows.js';

const BACKEND = 'terraform {\n  backend "s3" {}\n}\n';
const PROVIDER = 'provider "random" {}\n';
const calling = (source) => `module "m" {\n  source = "${source}"\n}\n`;

const estateOf = async (files) => (await open(await Sandbox.create(files))).estate;
const evidenceIn = ({ workspaces }) =>
  Object.fromEntries(workspaces.map(({ path, evidence }) => [path, evidence.join()]));

describe('estate discovery', () => {
  it('finds workspaces by their evidence, and takes the rest for modules', async () => {
    const estate = await estateOf({
      'backend/main.tf': BACKEND + calling('../legacy'),
      'json/main.tf.json': '{"terraform": {"backend": {"gcs": {}}}}',
      'locked/main.tf': '',
      'locked/.terraform.lock.hcl': '',
      'stateful/main.tf': '',
      'stateful/terraform.tfstate': '{}',
      'configured/main.tofu': PROVIDER,
      'project/main.tf': '',
      'declared/main.tf': '',
      'legacy/main.tf': PROVIDER,
      'library/main.tf': '',
      'atlantis.yaml': 'version: 3\nprojects:\n  - dir: ./project/\n',
      'tofu-migrate.toml': 'workspaces = ["declared/"]',
    });
    assert.deepEqual(evidenceIn(estate), {
      backend: 'backend',
      configured: 'provider configuration',
      declared: 'tofu-migrate.toml',
      json: 'backend',
      locked: 'lock file',
      project: 'Atlantis project',
      stateful: 'state file',
    });
    assert.ok(estate.directories.includes('library'));
  });

  it('knows who reads a module, through nested calls, overrides, tests, cycles and broken files', async () => {
    const estate = await estateOf({
      'a/main.tf': BACKEND + calling('../modules/replaced'),
      'a/main_override.tf': calling('../modules/outer'),
      'b/main.tf': BACKEND,
      'b/tests/unit.tftest.hcl': 'run "r" {\n  module {\n    source = "../modules/inner"\n  }\n}\n',
      'c/main.tf': `${BACKEND}${calling('../modules/outer')}oops`,
      'modules/replaced/main.tf': '',
      'modules/outer/main.tf': calling('../inner'),
      'modules/inner/main.tf': calling('../inner'),
    });
    assert.deepEqual(estate.readersOf('modules/inner/main.tf'), ['a', 'b', 'c']);
    assert.deepEqual(estate.readersOf('modules/outer/main.tf'), ['a', 'c']);
    assert.deepEqual(estate.readersOf('modules/replaced/main.tf'), []);
  });

  it('lets x.tofu hide x.tf from OpenTofu alone, and never x.tf.json', async () => {
    const estate = await estateOf({
      'x.tf': calling('./old'),
      'x.tofu': calling('./new'),
      'x.tf.json': '{}',
      '.hidden.tf': 'oops',
    });
    const seen = (view) => estate.moduleAt('.', view);
    assert.deepEqual(
      seen('tofu').primary.map(({ path }) => path),
      ['x.tf.json', 'x.tofu'],
    );
    assert.deepEqual(
      seen('terraform').primary.map(({ path }) => path),
      ['x.tf', 'x.tf.json'],
    );
    assert.deepEqual([callsOf(seen('tofu'))[0].target.path, seen('tofu').broken], ['./new', []]);
  });

  it('lists what git would, and still sees ignored lock files and installed modules', async () => {
    const sandbox = await Sandbox.create({
      '.gitignore': 'scratch/\n*.gen.tf\n.terraform*\n/infra/old\n',
      'infra/.gitignore': '!keep.gen.tf\r\n',
      'infra/app/main.tf': '',
      'infra/app/drop.gen.tf': '',
      'infra/app/keep.gen.tf': '',
      'infra/app/.terraform.lock.hcl': '',
      'infra/app/.terraform/modules/modules.json':
        '{"Modules":[{"Key":"m","Source":"a/b/c","Version":"1.2.0","Dir":".terraform/modules/m"}]}',
      'infra/app/.terraform/modules/m/main.tf': BACKEND,
      'infra/scratch/main.tf': BACKEND,
      'infra/old/main.tf': BACKEND,
    });
    await sandbox.must('git', ['init', '-q']);
    const tree = new Snapshot(sandbox.path('infra'));
    const { stdout } = await sandbox.must('git', ['ls-files', '-o', '--exclude-standard'], { cwd: 'infra' });
    assert.deepEqual(tree.files, stdout.split('\n'));
    const estate = discoverEstate(tree, { workspaces: [], deployments: [] }, []);
    assert.deepEqual(evidenceIn(estate), {
      app: 'lock file,.terraform directory',
    });
    assert.equal(installedModulesOf(estate, 'app').value.get('m').version, '1.2.0');
  });

  it('skips generated directories even where git does not ignore them', async () => {
    const generated = ['.terraform/modules/m', '.terragrunt-cache/x', 'node_modules/x'].map((path) => [
      `${path}/main.tf`,
      BACKEND,
    ]);
    assert.deepEqual((await estateOf({ 'main.tf': '', ...Object.fromEntries(generated) })).directories, ['.']);
  });

  it('skips modules that were downloaded to a TF_DATA_DIR, and no others', async () => {
    const estate = await estateOf({
      'app/.tfdata/modules/modules.json': '{"Modules":[{"Key":"","Source":"","Dir":"."}]}',
      'app/.tfdata/modules/vpc/main.tf': BACKEND,
      'app/modules/modules.json': '{"owners": ["network"]}',
      'app/modules/vpc/main.tf': '',
    });
    assert.deepEqual(estate.directories, ['app/modules/vpc']);
  });

  it('counts a symlinked file for the directories that link to it, and ends on link loops', async () => {
    const sandbox = await Sandbox.create({
      'shared/backend.tf': BACKEND,
      'a/main.tf': calling('./linked'),
      'b/main.tf': '',
      'm/main.tf': '',
    });
    for (const name of ['a', 'b']) symlinkSync('../shared/backend.tf', sandbox.path(name, 'backend.tf'));
    symlinkSync('../m', sandbox.path('a/linked'));
    symlinkSync('..', sandbox.path('a/up'));
    symlinkSync('loop', sandbox.path('loop'));
    const { estate } = await open(sandbox);
    assert.deepEqual(Object.keys(evidenceIn(estate)), ['a', 'b']);
    assert.deepEqual([estate.readersOf('a/backend.tf'), estate.readersOf('m/main.tf')], [['a', 'b'], ['a']]);
  });

  it('says why a file cannot be read', async () => {
    skipOnWindows('modes');
    const sandbox = await Sandbox.create({
      'huge/main.tf': Buffer.alloc(17 * 2 ** 20, '#'),
      'utf16/main.tf': Buffer.from(`\ufeff${BACKEND}`, 'utf16le'),
      'piped/main.tf': BACKEND,
      'dangling/main.tf': BACKEND,
    });
    execFileSync('mkfifo', [sandbox.path('fifo')]);
    symlinkSync('../fifo', sandbox.path('piped/pipe.tf'));
    symlinkSync('gone', sandbox.path('dangling/link.tf'));
    const { findings } = await scan(sandbox);
    assert.deepEqual(
      findings
        .filter(({ blocks }) => blocks)
        .map(({ file, message }) => `${file}: ${/: (.*) Correct or restore/.exec(message)[1]}`),
      [
        'dangling/link.tf: it is a symlink to a file that does not exist.',
        'huge/main.tf: it is larger than the limit of 16 MiB.',
        'piped/pipe.tf: it is not a regular file.',
        'utf16/main.tf: it holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8.',
      ],
    );
  });
});
